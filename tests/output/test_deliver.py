import io
import subprocess
import sys
from pathlib import Path

import pytest

from ppi_cli.destination import Destination
from ppi_cli.errors import InputError
from ppi_cli.output.deliver import check_destinations, deliver
from tests.output.reports import null_row, regression, report, row


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("old")
    Path("soft.csv").symlink_to("in.csv")
    Path("hard.csv").hardlink_to("in.csv")
    Path("sub").mkdir()
    return tmp_path


@pytest.mark.parametrize(
    ("output", "plot", "message"),
    [
        ("in.csv", None, "overwrite the input"),
        ("soft.csv", None, "overwrite the input"),
        ("hard.csv", None, "overwrite the input"),
        ("a.svg", "a.svg", "one file"),
        ("a.svg", "sub/../a.svg", "one file"),
        ("missing/out.csv", None, "does not exist"),
        ("sub", None, "is a folder"),
        ("x" * 300, None, "Cannot write"),
        ("out.csv", "a.gif", ".png, .svg, .pdf"),
    ],
)
def test_bad_destinations_are_refused(folder, output, plot, message):
    with pytest.raises(InputError, match=message):
        check_destinations(Path(output), plot and Path(plot), [Path("in.csv")])


def test_good_destinations_pass(folder):
    for output in (None, Path("new.csv"), Path("/dev/null")):
        check_destinations(output, Path("a.PNG"), [Path("in.csv"), Path("-")])


def test_missing_matplotlib_names_the_extra(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(InputError, match=r'pip install "\.\[plot\]"'):
        check_destinations(None, Path("a.png"), [])


@pytest.mark.parametrize(
    ("name", "start"), [("a.json", "{"), ("a.CSV", "term,"), ("a.txt", "Mean"), ("a", "Mean")]
)
def test_the_ending_of_the_output_chooses_its_format(folder, name, start):
    deliver(report(), Destination(output=Path(name)))
    assert Path(name).read_text().startswith(start)


def test_a_table_survives_an_ascii_stdout(monkeypatch):
    stdout = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr(sys, "stdout", stdout)
    deliver(report(row(term="café")), Destination(output=Path("-")))
    assert rb"caf\xe9" in stdout.buffer.getvalue()


@pytest.mark.parametrize(("suffix", "magic"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_plots_are_identical_between_runs(folder, monkeypatch, suffix, magic):
    result = report(row(term=r"$\bad{$", ci_high=None), null_row(term="日本"))
    plots = [Path(f"{name}.{suffix}") for name in "ab"]
    for day, plot in enumerate(plots):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", str(86400 * day))
        deliver(result, Destination(plot=plot))
    assert plots[0].read_bytes().startswith(magic)
    assert plots[0].read_bytes() == plots[1].read_bytes()


def test_a_plot_of_ratios_names_each_term_and_has_plain_ticks(folder):
    deliver(regression(), Destination(plot=Path("a.svg")))
    picture = Path("a.svg").read_text()
    assert all(estimate.term in picture for estimate in regression().estimates)
    assert "mathdefault" not in picture


def test_importing_deliver_loads_no_heavy_library():
    code = "import sys, ppi_cli.output.deliver; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"rich", "matplotlib", "numpy", "polars"} & set(loaded.split())
