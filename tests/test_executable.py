"""The installed command, as a shell meets it."""

import ast
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import ppi_cli
from tests.studies import YF, study

PACKAGE = Path(ppi_cli.__file__).parent
MEAN, SHEET = "ppi mean rows.csv -y y -p f", "ppi sample rows.csv -n 3000"
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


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


@pytest.fixture
def shell(executable, save, scratch, tmp_path):
    """Run a script beside rows.csv, whose few labels draw a warning."""
    save(study(n=8, n_unlabeled=4000), "rows.csv")
    environment = os.environ | {"PATH": f"{Path(executable).parent}:{os.environ['PATH']}"}

    def run(script, stdout=subprocess.PIPE):
        settings = {"cwd": tmp_path, "env": environment, "text": True, "timeout": 60}
        done = subprocess.run(["bash", "-c", script], stdout=stdout, stderr=subprocess.PIPE, **settings)
        assert not list(scratch.iterdir())
        return done

    return run


@pytest.fixture
def customised(tmp_path, monkeypatch):
    """Have the executable's interpreter run some code as it starts."""

    def customise(code):
        (tmp_path / "sitecustomize.py").write_text(code)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    return customise


@pytest.mark.parametrize("command", [f"{MEAN} 2>/dev/null", SHEET, "ppi --help", "ppi --version"])
def test_a_closed_pipe_ends_quietly(shell, command):
    reader, writer = os.pipe()
    os.close(reader)
    done = shell(command, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


@pytest.mark.parametrize("command", [MEAN, SHEET, "ppi mean --help"])
def test_output_cut_short_by_a_size_limit_is_an_error(shell, tmp_path, command):
    (tmp_path / "out").write_bytes(bytes(1000))
    done = shell(f"ulimit -f 1; PYTHONUNBUFFERED=1 {command} >> out")
    assert (done.returncode, (tmp_path / "out").stat().st_size) == (2, 1024)
    assert "File too large" in done.stderr


def test_a_full_pipe_that_does_not_block_is_an_error(shell):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    done = shell(f"PYTHONUNBUFFERED=1 {SHEET}", stdout=writer)
    os.close(reader)
    os.close(writer)
    assert done.returncode == 2
    assert done.stderr.startswith("error: Cannot write to standard output")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{MEAN} >&-", "error: Cannot write to standard output"),
        (f"{MEAN} >/dev/full", "No space left"),
        (f"{MEAN} -o /dev/stdout <&- >&-", "error: Cannot write to /dev/stdout"),
        (f"{MEAN} -o /dev/stderr 2>&-", ""),
        (f"{SHEET} >&-", "error: Cannot write to standard output"),
        (f"{SHEET} <&- >&- 2>&-", ""),
        ("ppi mean - -y y -p f <&-", "nothing is piped"),
        ("ppi --version >&-", "error: "),
        ("ppi --version >/dev/full", "standard output: No space left on device.\n"),
        ("ppi mean --help >/dev/full", "standard output: No space left on device.\n"),
        ("ppi mean 2>&-", ""),
        ("ppi mean 2>/dev/full", ""),
    ],
)
def test_a_stream_that_cannot_be_used_is_an_error(shell, command, message):
    done = shell(command)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.parametrize("ending", ["2>&- >out", "<&- 2>&- >out", "-o out >&-", "-o out <&- >&- 2>&-"])
def test_closed_streams_that_are_not_needed_change_nothing(shell, ppi, tmp_path, ending):
    expected = ppi.result("mean", tmp_path / "rows.csv", *YF)
    assert expected["warnings"]
    assert shell(f"{MEAN} --json --fail-under 100 {ending}").returncode == 3
    assert json.loads((tmp_path / "out").read_text())["estimates"] == expected["estimates"]


@pytest.mark.parametrize("command", [MEAN, SHEET])
def test_a_dash_is_standard_output(shell, tmp_path, command):
    assert shell(f"{command} -o -").stdout == shell(command).stdout != ""
    assert not (tmp_path / "-").exists()


def test_a_plot_is_drawn_whatever_the_backend(shell, tmp_path):
    assert shell(f"MPLBACKEND=not_installed {MEAN} --plot out.png").returncode == 0
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_a_caller_keeps_its_environment(ppi, save, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "svg")
    assert ppi.run("mean", save(study()), *YF, "--plot", tmp_path / "out.png").returncode == 0
    assert os.environ["MPLBACKEND"] == "svg"


def test_running_out_of_memory_has_a_remedy(executable, customised, save, scratch):
    customised("import numpy; numpy.concatenate = lambda *args, **settings: bytearray(2**60)")
    done = subprocess.run([executable, "mean", save(study()), *YF], capture_output=True, text=True)
    assert (done.returncode, done.stdout, list(scratch.iterdir())) == (2, "", [])
    assert done.stderr.startswith("error: Out of memory. Use fewer")


@contextmanager
def waiting_for_input(command, scratch, **settings):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes, **settings) as process:
        while not any(scratch.glob("*/*")) and process.poll() is None:
            time.sleep(0.02)
        yield process


def with_signals(action):
    """Set in the child, which would otherwise inherit whatever the tests were started with."""
    return lambda: [signal.signal(number, action) for number in STOP_SIGNALS]


@pytest.mark.parametrize("number", STOP_SIGNALS)
def test_a_signal_kills_after_a_clean_up_that_more_signals_cannot_stop(
    executable, customised, scratch, tmp_path, number
):
    customised(
        "import shutil, signal\n"
        "def rmtree(*args, remove=shutil.rmtree, **settings):\n"
        "    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):\n"
        "        signal.raise_signal(number)\n"
        "    remove(*args, **settings)\n"
        "    print('removed', flush=True)\n"
        "shutil.rmtree = rmtree\n"
    )
    output = tmp_path / "result.json"
    output.write_text("earlier")
    command = [executable, "mean", "-", *YF, "-o", output]
    with waiting_for_input(command, scratch, preexec_fn=with_signals(signal.SIG_DFL)) as process:
        process.send_signal(number)
        assert (process.wait(20), *process.communicate()) == (-number, b"removed\n", b"")
    assert (list(scratch.iterdir()), output.read_text()) == ([], "earlier")


def test_ctrl_c_stops_a_shell_loop(executable, scratch):
    command = ["bash", "-c", f"for run in 1 2; do {executable} mean - -y y -p f; echo went on; done"]
    settings = {"start_new_session": True, "preexec_fn": with_signals(signal.SIG_DFL)}
    with waiting_for_input(command, scratch, **settings) as loop:
        os.killpg(loop.pid, signal.SIGINT)
        assert (loop.wait(20), *loop.communicate()) == (-signal.SIGINT, b"", b"")


def test_ctrl_c_ends_a_wait_for_a_reader(executable, save, scratch, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    command = [executable, "mean", save(study()), *YF, "-o", fifo]
    with subprocess.Popen(command, preexec_fn=with_signals(signal.SIG_DFL)) as process:
        while not any(scratch.glob(".ppi-*/draft")) and process.poll() is None:
            time.sleep(0.02)
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        try:
            assert (process.wait(5), list(scratch.iterdir())) == (-signal.SIGINT, [])
        finally:
            process.kill()


def test_signals_ignored_at_the_start_stay_ignored(executable, save, scratch):
    rows = save(study(n_unlabeled=50_000), "rows.csv").read_bytes()
    command = [executable, "mean", "-", *YF, "--json"]
    with waiting_for_input(command, scratch, preexec_fn=with_signals(signal.SIG_IGN)) as process:
        process.stdin.write(rows)
        process.stdin.close()
        # All the way through, since Polars listens for Ctrl-C only while it computes.
        while process.poll() is None:
            for number in STOP_SIGNALS:
                process.send_signal(number)
            time.sleep(0.001)
        assert process.returncode == 0
        assert json.load(process.stdout)["n_unlabeled"] == 50_000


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
        ("inference", "polars typer rich reading analysis planning sampling output request report errors"),
        ("reading", "typer analysis planning sampling output report"),
        ("analysis", "polars typer rich planning sampling output"),
        ("planning", "polars typer rich sampling output"),
        ("sampling", "typer rich planning output"),
        ("output", "polars typer inference reading analysis planning sampling"),
    ],
)
def test_layers_stay_apart(layer, forbidden):
    found = set(imports(layer))
    assert found
    assert not found & {*forbidden.split(), "api", "commands", "options"}


def test_a_mean_loads_little_and_the_rest_of_scipy_when_it_is_needed(shell):
    loaded = shell(f"PYTHONPROFILEIMPORTTIME=1 {MEAN}").stderr
    assert "polars.dataframe" in loaded
    assert not [
        name for name in ("scipy.special._basic", "polars.catalog", "pydantic", "rich") if name in loaded
    ]
    code = (
        "from ppi_cli import startup; startup.defer_imports(); startup.load_special_functions(); "
        "from scipy import stats, special; print(stats.t.cdf(0, 3), special.comb(4, 2), special.ndtr(0))"
    )
    assert shell(f"{sys.executable} -c '{code}'").stdout.split() == ["0.5", "6.0", "0.5"]
