import io
import os
import sys
from pathlib import Path

import polars as pl
import pytest

from ppi_cli.errors import InputError
from ppi_cli.reading.files import ReadOptions, open_sources


def test_folder_with_partitions_in_natural_order(disk):
    for name in ["m=a%20b/part-10.csv", "m=a%20b/part-2.csv", "m=__HIVE_DEFAULT_PARTITION__/part-1.csv"]:
        disk.save("y,p\n1,2\n", f"data/{name}")
    for name in ["_SUCCESS", ".part.crc", "_temporary/part.csv", "README.md"]:
        disk.save("", f"data/{name}")
    for argument in ["data", "data/*", "data/**/part-*.csv"]:
        sources = disk.open(f"{disk.folder}/{argument}")
        assert [source.path.name for source in sources] == ["part-1.csv", "part-2.csv", "part-10.csv"]
        assert [disk.columns(source, m="key")["m"] for source in sources] == [[None], ["a b"], ["a b"]]
        assert sources[0].columns == ("y", "p", "m")


def test_a_path_that_exists_is_literal(disk):
    disk.save("y\n1\n", "run1.csv")
    assert disk.numbers("y\n2\n", "run[1].csv") == [2]


def test_a_file_given_twice_is_refused(disk):
    path = disk.save("y\n1\n")
    (disk.folder / "link.csv").symlink_to(path)
    with pytest.raises(InputError, match="twice"):
        open_sources([[path], [], [str(disk.folder / "link.csv")]], ReadOptions(), disk.folder)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("s3://bucket.invalid/a.csv", "URLs"),
        ("absent.csv", "no such file"),
        ("absent*.csv", "no file matches"),
    ],
)
def test_bad_paths(disk, path, message):
    with pytest.raises(InputError, match=message):
        disk.open(path)


@pytest.mark.parametrize("write", ["write_csv", "write_ndjson", "write_parquet"])
def test_standard_input_in_any_format(disk, monkeypatch, write):
    content = io.BytesIO()
    getattr(pl.DataFrame({"y": [1, 2]}), write)(content)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.getvalue())))
    [source] = disk.open("-")
    assert (source.name, source.spooled) == ("standard input", True)
    assert disk.columns(source, y="number")["y"] == [1, 2]


@pytest.mark.skipif(not Path("/dev/fd").exists(), reason="needs /dev/fd")
def test_a_pipe_is_spooled(disk):
    output, intake = os.pipe()
    os.write(intake, b"y\n1\n")
    os.close(intake)
    [source] = disk.open(f"/dev/fd/{output}")
    os.close(output)
    assert disk.columns(source, y="number")["y"] == [1]


@pytest.mark.parametrize(
    "option", [{"sheet": "S"}, {"delimiter": ";"}, {"encoding": "cp1252"}, {"skip_rows": 1}]
)
def test_a_flag_that_no_file_can_honour_is_refused(disk, option):
    assert "none is given" in disk.refusal(pl.DataFrame({"y": [1]}), "a.parquet", **option)


@pytest.mark.parametrize(
    "option", [{"delimiter": "::"}, {"encoding": "hex"}, {"encoding": "?"}, {"skip_rows": -1}]
)
def test_bad_flag_values(disk, option):
    assert disk.refusal("y\n1\n", **option).startswith("--")


@pytest.mark.parametrize(
    ("saved", "options"),
    [
        (b"Labels,,\nid,y\n1,5\n", {"skip_rows": 1}),
        (b"id:y\n1:5\n", {"delimiter": ":"}),
        (b"id,y,note\n1,5,caf\xe9\n", {"encoding": "cp1252"}),
    ],
)
def test_a_clean_file_beside_one_that_needs_a_flag(disk, saved, options):
    labels, clean = disk.open(disk.save(saved, "labels.csv"), disk.save("id,p\n1,2\n2,3\n"), **options)
    assert disk.columns(labels, y="number")["y"] == [5]
    assert disk.columns(clean, p="number")["p"] == [2, 3]


def test_shards_that_all_have_a_title(disk):
    paths = [disk.save(f"Title,,\ny,p\n{number},2\n", f"{number}.csv") for number in (1, 2)]
    assert [disk.columns(source, y="number")["y"] for source in disk.open(*paths, skip_rows=1)] == [[1], [2]]
