"""Files that were once misread without a word give the values that they hold."""

import io
import zipfile
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harmonize import InputError
from harmonize.data.tables import ReadOptions, read_table
from harmonize.data.tables.text import decode

DAY = 86_400


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


def values(path, **options):
    return read_table(path, ReadOptions(**options)).frame["a"].tolist()


@pytest.mark.parametrize(
    ("saved", "named"),
    [("utf-8", None), ("utf-8-sig", None), ("utf-8-sig", "utf-8-sig"), ("utf-16", None)],
)
def test_unicode_is_never_taken_for_windows_1252(path, saved, named):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.choice(["<65", "≥65"], 400), "x": rng.integers(18, 90, 400)})
    frame.assign(city=rng.choice(["London", "Rome"], 400)).to_csv(path, index=False, encoding=saved)
    table = read_table(path, ReadOptions(encoding=named))
    assert (set(table.frame["a"]), table.notes) == ({"<65", "≥65"}, [])


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
def test_any_valid_utf8_is_utf8(text):
    assert decode(text.encode(), None, []) == text


@pytest.mark.parametrize("data", [b"\xef\xbb\xbfa,b\ncaf\xe9,1\n", b"a,b\n\x81\x8d\x90,1\n"])
def test_bytes_that_fit_no_encoding_are_refused(path, data):
    path.write_bytes(data)
    with pytest.raises(InputError, match="`encoding`"):
        read_table(path)


def test_sparks_timestamps_do_not_wrap(path):
    days = np.array(["1600-01-01", "2020-01-01", "9999-12-31"], "datetime64[us]")
    old = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(pa.table({"a": days}), path, **old)
    assert values(path) == [pd.Timestamp("1600"), pd.Timestamp("2020"), pd.NaT]
    assert "'9999-12-31'" in read_table(path).notes[0]


def test_parquets_categories_of_digits_stay_categories(path):
    pd.DataFrame({"a": pd.Categorical(["10", "20"]), "b": ["10", "20"]}).to_parquet(path)
    assert read_table(path).frame.to_dict("list") == {"a": ["10", "20"], "b": [10, 20]}


def in_workbook(path, seconds):
    book = openpyxl.Workbook()
    for row in [["a", "b"], *([timedelta(seconds=s), 1] for s in seconds)]:
        book.active.append(row)
    book.save(path)


def shown_as(write, shown):
    return lambda path, x: write(pd.DataFrame({"a": x}), path, variable_format={"a": shown})


DURATIONS = {
    "spss dtime": shown_as(pyreadstat.write_sav, "DTIME11"),
    "spss time": shown_as(pyreadstat.write_sav, "TIME8"),
    "sas": shown_as(pyreadstat.write_xport, "TIME8."),
    "parquet": lambda path, x: pd.DataFrame({"a": pd.to_timedelta(x, "s")}).to_parquet(path),
    "xlsx": in_workbook,
}


@pytest.mark.parametrize("form", DURATIONS)
def test_durations_pass_24_hours(path, form):
    DURATIONS[form](path, [3600.0, 90_000.0, 176_415.0])
    assert values(path) == ["01:00:00", "25:00:00", "49:00:15"]
    DURATIONS[form](path, many := [7200.0 * hours + 60 for hours in range(30)])
    assert values(path) == many


@pytest.mark.parametrize(
    ("shown", "number"),
    [
        ("DTDATE9.", 22_538 * DAY),
        ("E8601DZ25.", 22_538 * DAY),
        ("YYMMN6.", 22_538),
        ("NLDATE20.", 22_538),
    ],
)
def test_more_of_sass_dates(path, shown, number):
    shown_as(pyreadstat.write_xport, shown)(path, [float(number)])
    assert values(path) == [pd.Timestamp("2021-09-15")]


@pytest.mark.parametrize("key", ["SEXF", "SEXF."])  # as pyreadstat 1.3.3 and 1.3.8 name it
def test_a_sas_catalog_gives_the_labels(path, monkeypatch, key):
    """No free library writes these two formats, so a transport file stands in for the data."""
    from harmonize.data.tables import statistical

    shown_as(pyreadstat.write_xport, "SEXF6.")(path, [1.0, 2.0])
    found = pyreadstat.read_xport(path)
    catalog = SimpleNamespace(value_labels={key: {1.0: "man", 2.0: "woman"}})
    monkeypatch.setitem(statistical.READERS, "SAS", lambda *_, **__: found)
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda *_, **__: (None, catalog))
    path.write_bytes(bytes(12) + b"\xc2\xea\x81\x60")
    path.with_name("formats.sas7bcat").touch()
    assert values(path) == ["man", "woman"]


@pytest.mark.parametrize(("word", "encoding"), [("서울", "euc-kr"), ("東京", "shift_jis")])
def test_a_stata_file_in_an_asian_code_page(path, word, encoding):
    pd.DataFrame({"a": [word.encode(encoding).decode("latin-1")]}).to_stata(path)
    assert values(path, encoding=encoding) == [word]


@pytest.mark.parametrize(
    ("attribute", "rows", "expected"),
    [
        ("a integer", "1.7,0", 1.7),
        ('a date "yy/MM/dd"', "21/03/04,0", pd.Timestamp("2021-03-04")),
        ("a date \"dd.MM.yyyy'T'HH:mm\"", "03.04.2021T08:30,0", pd.Timestamp("2021-04-03 08:30")),
        ("\ta\tnumeric", "2\t0", 2),
        ("'a' { 'x', 'y z' }", "'y z', 0", "y z"),
        ("a{x,y}", "{0 y}", "y"),
    ],
)
def test_arff_as_weka_reads_it(path, attribute, rows, expected):
    path.write_text(f"@relation r\n@attribute {attribute}\n@attribute b real\n@data\n{rows}\n")
    assert values(path) == [expected]


def test_a_zips_table_may_be_a_txt_file(path):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("codebook.csv", "name,meaning\na,age\n")
        archive.writestr("data.txt", "a,b\n" + "30,1\n" * 100)
        archive.writestr("README.txt", "Words. " * 1000)
    path.write_bytes(buffer.getvalue())
    assert values(path) == [30] * 100


def test_the_cells_are_kept_as_written(path):
    path.write_text("a,b\nAsh ,1.50\nash,N/A\nAsh,2\n")
    cells = read_table(path).cells
    assert cells.to_dict("list") == {"a": ["Ash ", "ash", "Ash"], "b": ["1.50", "N/A", "2"]}


@pytest.mark.parametrize("text", ["a,b\n－２７．５,1\n３,2\n", "```csv\na,b\n-27.5,1\n3,2\n```\n"])
def test_numbers_as_they_are_typed_or_pasted(path, text):
    path.write_text(text, "utf-8")
    assert values(path) == [-27.5, 3]
