import datetime
import gzip
import io
import json
from decimal import Decimal
from zipfile import ZipFile

import polars as pl
import pytest
import xlsxwriter

from ppi_cli.errors import InputError
from ppi_cli.reading.files import Field, Kind, canonical, read


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Float16, pl.Float32, pl.Boolean, pl.Decimal(5, 2), pl.String])
def test_parquet_numbers_of_any_type(disk, dtype):
    frame = pl.DataFrame({"y": pl.Series([1, None, 0]).cast(dtype), "g": "a"})
    assert disk.numbers(frame, "a[1].parquet") == [1, None, 0]


def test_parquet_keys_keep_a_cheap_type(disk):
    frame = pl.DataFrame(
        {"i": [1, 2], "c": pl.Series(["a", " "], dtype=pl.Categorical), "d": [Decimal(1)] * 2}
    )
    columns = disk.columns(disk.source(frame, "a.parquet"), i="key", c="key", d="verbatim")
    assert columns == {"i": [1, 2], "c": ["a", None], "d": [Decimal(1)] * 2, "row": [1, 2]}


def test_parquet_faults(disk):
    assert disk.numbers(pl.DataFrame({"y": [1e308, 1e308, float("nan")]}), "a.parquet") == [
        1e308,
        1e308,
        None,
    ]
    assert "a.parquet, row 2, column 'y'" in disk.refusal(
        pl.DataFrame({"y": [1, float("inf")]}, strict=False), "a.parquet"
    )
    assert "not one value" in disk.refusal(pl.DataFrame({"y": [[1]]}), "a.parquet")
    whole = io.BytesIO()
    pl.DataFrame({"y": range(100)}).write_parquet(whole)
    assert "corrupt" in disk.refusal(whole.getvalue()[:-20], "a.parquet")


def test_parquet_row_is_blank_only_when_every_column_is(disk):
    source = disk.source(pl.DataFrame({"y": [1, None, None], "g": ["a", None, "c"]}), "a.parquet")
    assert disk.columns(source, y="number") == {"y": [1, None], "row": [1, 3]}


def test_parquet_parts_keep_their_row_numbers(disk):
    frame = pl.DataFrame({"p": range(1, 1001), "y": [None, None, float("nan"), 1.0] * 250})
    parts = [part for half in disk.source(frame, "a.parquet").split(500) for part in half.split(170)]
    assert len(parts) == 6
    for only_with, expected in [(None, range(1, 1001)), ("y", range(4, 1001, 4))]:
        read_parts = [disk.columns(part, only_with, p="number", y="number") for part in parts]
        assert all(part["p"] == part["row"] for part in read_parts)
        assert [row for part in read_parts for row in part["row"]] == list(expected)


def test_json_lines_with_nested_and_late_keys(disk, small_blocks):
    records = [{"p": row, "meta": {"model": "a"}} for row in range(100)]
    records += [{}, {"p": None}, {"p": 0.5, "meta": None, "Human": {"y": True}}, {"p": float("nan"), "x": 1}]
    content = gzip.compress("\n".join(map(json.dumps, records)).encode())
    source = disk.source(content, "log.json.gz")
    assert source.find("absent") is None
    columns = disk.columns(source, **{"p": "number", "meta.model": "key", "human.y": "number"})
    assert columns["p"] == [*range(100), 0.5, None]
    assert columns["meta.model"] == ["a"] * 100 + [None, None]
    assert columns["human.y"] == [None] * 100 + [1, None]
    assert columns["row"][-2:] == [103, 104]
    assert source.columns == ("p", "meta.model", "Human.y", "x")


@pytest.mark.parametrize(
    "line", ['{"y": 1', "[1]", '{"y": "many"}', '{"y": Infinity}', '{"y": [1]}', '{"y":1}{"y":2}']
)
def test_json_lines_fault_is_located(disk, small_blocks, line):
    assert "log.jsonl, line 202" in disk.refusal('{"y": 1}\n' * 200 + "\n" + line, "log.jsonl")


def test_a_json_array_gets_advice(disk):
    assert "jq" in disk.refusal(json.dumps([{"y": 1}], indent=1), "log.json")


def workbook(**sheets):
    """Each sheet's rows start at B3."""
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(2 + number, 1, row)
                if "=1/0" in row:
                    sheet.write_formula(2 + number, 1 + row.index("=1/0"), "=1/0", None, "#DIV/0!")
    return content.getvalue()


def test_workbook_values_are_exact(disk):
    rows = [
        ["y", "g"],
        [0.1234567890123456, "007"],
        [],
        [1e-12, 7],
        [1, datetime.date(2024, 1, 2)],
        ["NA", "NA"],
        [0, True],
    ]
    source = disk.source(workbook(S=rows, Empty=[]), "b.xlsx")
    [batch] = read(source, [Field("y", "y", Kind.NUMBER), Field("g", "g", Kind.KEY)])
    assert batch["y"].to_list() == [0.1234567890123456, 1e-12, 1, None, 0]
    assert canonical(batch["g"]).to_list() == ["007", "7", "2024-01-02", "NA", "true"]


def test_an_unreadable_sheet_does_not_hide_the_others(disk):
    damaged = io.BytesIO()
    with (
        ZipFile(io.BytesIO(workbook(A=[["y"], [1]], B=[["y"], [562]]))) as whole,
        ZipFile(damaged, "w") as copy,
    ):
        for name in whole.namelist():
            copy.writestr(name, whole.read(name).replace(b"<v>562<", b"<v> 562<"))
    assert "Pass --sheet with one of 'A', 'B'" in disk.refusal(damaged.getvalue(), "b.xlsx")


def test_workbook_faults(disk):
    message = disk.refusal(workbook(S=[["g", "y"], ["a", 1], ["b", "=1/0"]]), "b.xlsx")
    assert "b.xlsx, sheet S, row 5, column 'y': '#DIV/0!'" in message
    assert "corrupt" in disk.refusal(workbook(S=[["y"]])[:-200], "b.xlsx")
    assert "empty" in disk.refusal(workbook(S=[]), "b.xlsx")


def test_sheets_and_titles(disk):
    content = workbook(A=[["y"], [1], [], [2]], B=[["Title"], ["y", "g"], [3, "a"]])
    assert "--sheet with one of 'A', 'B'" in disk.refusal(content, "b.xlsx")
    assert disk.numbers(content, "b.xlsx", sheet="a") == [1, None, 2]
    assert "--skip-rows 3" in disk.refusal(content, "b.xlsx", sheet="B")
    assert disk.numbers(content, "b.xlsx", sheet="B", skip_rows=3) == [3]
    with pytest.raises(InputError, match="no sheet 'C'"):
        disk.source(content, "b.xlsx", sheet="C")
