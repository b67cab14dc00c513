import io
import os
import pickle
import sys
from pathlib import Path

import polars as pl
import pytest

from ppi_cli.errors import InputError
from ppi_cli.reading.formats import Field, Kind, ReadOptions, open_sources, read


def test_folder_with_partitions_in_natural_order(disk):
    for name in ["m=a%20b/part-10.csv", "m=a%20b/part-2.csv", "m=__HIVE_DEFAULT_PARTITION__/part-1.csv"]:
        disk.save("y,p\n1,2\n", f"data/{name}")
    for name in ["_SUCCESS", ".part.crc", "_temporary/part.csv", "README.md"]:
        disk.save("", f"data/{name}")
    for argument in ["data", "data/*", "data/**/part*.csv", "data/**"]:
        sources = disk.open(f"{disk.folder}/{argument}")
        assert [source.file.path.name for source in sources] == ["part-1.csv", "part-2.csv", "part-10.csv"]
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
    assert (source.name, source.file.spooled) == ("standard input", True)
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


@pytest.mark.parametrize("option", [{"delimiter": "::"}, {"encoding": "hex"}, {"encoding": "?"}])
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


def test_leftovers_are_read_only_when_meant(disk):
    kept, left = disk.save("y\n1\n", "t/part-0.csv"), disk.save("y\n2\n", "t/_temporary/0/part-0.csv")
    assert [source.name for source in disk.open(f"{disk.folder}/t/_temporary/**/*.csv")] == [left]
    with pytest.raises(InputError, match="unfinished job"):
        disk.open(kept, left)


@pytest.mark.parametrize(
    ("log", "kind"), [("_delta_log/0.json", "Delta"), ("metadata/00001-a.metadata.json", "Iceberg")]
)
def test_a_table_with_a_log_is_named(disk, log, kind):
    disk.save("{}", f"t/{log}")
    shard = disk.save(pl.DataFrame({"y": [1]}), "t/data/g=a/0.parquet")
    for path in [f"{disk.folder}/t", f"{disk.folder}/t/data", f"{disk.folder}/**/*.parquet", shard]:
        with pytest.raises(InputError, match=f"{kind} tables are not read"):
            disk.open(path)


@pytest.mark.parametrize("write", ["write_csv", "write_ndjson", "write_parquet"])
@pytest.mark.parametrize("change", ["replace", "rewrite", "truncate"])
@pytest.mark.parametrize("is_reading", [False, True])
def test_a_file_that_changes_is_refused(disk, small_blocks, write, change, is_reading):
    path, other = disk.folder / "rows", disk.folder / "other"
    for each, value in [(path, 1), (other, 2)]:
        getattr(pl.DataFrame({"y": [value] * 2000}), write)(each)
        os.utime(each, (0, 0))
    [source] = pickle.loads(pickle.dumps(disk.open(path)))
    batches = read(source, [Field("y", "y", Kind.NUMBER)], batch_rows=500)
    if is_reading:
        next(batches)
    if change == "replace":
        other.replace(path)
    else:
        path.write_bytes(other.read_bytes()[: None if change == "rewrite" else 9])
    with pytest.raises(InputError, match="rows changed during the run"):
        list(batches)
