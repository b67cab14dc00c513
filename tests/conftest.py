"""Ways to run the command: in this process for speed, and as the real executable."""

import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from ppi_cli.app import run


class Ppi:
    """Runs `ppi` in this process."""

    def __init__(self, capsys):
        self._capsys = capsys

    def run(self, *args):
        return subprocess.CompletedProcess(args, run(list(map(str, args))), *self._capsys.readouterr())

    def result(self, *args):
        done = self.run(*args, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def estimates(self, *args):
        return self.result(*args)["estimates"]

    def refusal(self, code, *args):
        """The message, once it is known that the run ended with this code and printed no result."""
        done = self.run(*args)
        assert (done.returncode, done.stdout) == (code, ""), done.stderr
        return done.stderr


@pytest.fixture
def ppi(capsys):
    return Ppi(capsys)


@pytest.fixture(scope="session")
def executable():
    return str(Path(sys.executable).with_name("ppi"))


@pytest.fixture
def save(tmp_path):
    """Write columns (NaN is an empty cell), a frame or text to a file of the given name."""

    def write(content, name="rows.parquet"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content)
            return path
        frame = pl.DataFrame(content).fill_nan(None)
        {".parquet": frame.write_parquet, ".csv": frame.write_csv, ".jsonl": frame.write_ndjson}[path.suffix](
            path
        )
        return path

    return write
