"""The installed command, as a shell meets it."""

import ast
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import ppi_cli
from tests.studies import YF, study

PACKAGE = Path(ppi_cli.__file__).parent


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    return folder


def test_pipes_give_the_same_bytes_as_a_path(executable, save, scratch):
    path, flags = save(study(), "rows.csv"), " ".join(YF)
    script = (
        f"ppi() {{ {executable} mean $1 {flags} --json; }}; ppi {path}; ppi - < {path}; ppi <(gzip -c {path})"
    )
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout == 3 * done.stdout[: len(done.stdout) // 3] != ""
    assert (done.stderr, list(scratch.iterdir())) == ("", [])


def test_a_closed_pipe_ends_quietly(executable, save, scratch):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [executable, "mean", save(study()), *YF], stdout=writer, stderr=subprocess.PIPE, text=True
    )
    os.close(writer)
    assert (done.returncode, done.stderr, list(scratch.iterdir())) == (141, "", [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_quietly_and_leaves_nothing(executable, scratch, tmp_path, number):
    output = tmp_path / "result.json"
    output.write_text("earlier")
    with subprocess.Popen(
        [executable, "mean", "-", *YF, "-o", output], stdin=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        while not any(scratch.glob("*/*")) and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(number)
        assert (process.wait(20), process.stderr.read()) == (128 + number, b"")
    assert (list(scratch.iterdir()), output.read_text()) == ([], "earlier")


def test_the_output_is_never_an_input(ppi, save):
    path = save(study() | {"g": np.zeros(2000)}, "rows.csv")
    before = path.read_bytes()
    assert "rows.csv" in ppi.refusal(2, "mean", path.parent, *YF, "-o", path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "args", ["--help", "--version", "logistic --help", "mean a.csv -y y -p f --alpha 0.9", "sample"]
)
def test_help_and_usage_errors_import_no_heavy_library(executable, args):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", executable, *args.split()], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"polars", "numpy", "scipy"}


def imports(folder):
    for path in (PACKAGE / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for name in (
                    [node.module] if isinstance(node, ast.ImportFrom) else [each.name for each in node.names]
                ):
                    yield name.removeprefix("ppi_cli.").partition(".")[0]


@pytest.mark.parametrize(
    ("layer", "forbidden"),
    [
        ("inference", "polars typer rich reading analysis planning output commands request report errors"),
        ("reading", "typer analysis planning output commands"),
        ("analysis", "polars typer rich planning output commands"),
        ("planning", "polars typer rich output commands"),
        ("output", "polars typer inference reading analysis planning commands"),
        ("commands", "polars numpy scipy inference"),
    ],
)
def test_layers_stay_apart(layer, forbidden):
    found = set(imports(layer))
    assert found
    assert not found & set(forbidden.split())
