"""Bad or ambiguous input gives one message that names the place and the fix."""

import contextlib
import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from harmonize.data.tables import ReadOptions, read_table, tidy
from harmonize.data.tables.limits import LIMITS
from harmonize.errors import InputError

FRAME = pd.DataFrame({"age": range(20, 60), "sex": ["F", "M"] * 20})
TEXT = FRAME.to_csv(index=False)


def archive(*names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as file:
        for name in names:
            file.writestr(zipfile.ZipInfo(name), TEXT, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def workbook(*names):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as writer:
        for name in names:
            FRAME.to_excel(writer, sheet_name=name, index=False)
    return buffer.getvalue()


FORMATS = {
    "csv": TEXT.encode(),
    "gzip": gzip.compress(TEXT.encode(), mtime=0),
    "zip": archive("a.csv"),
    "xlsx": workbook("a"),
    "parquet": FRAME.to_parquet(),
}


def refusal(tmp_path, content, **options):
    path = tmp_path / "ward.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(InputError) as error:
        read_table(path, ReadOptions(**options))
    assert str(error.value).startswith(f"{path}: ")
    return str(error.value)


BAD = {
    "empty": ("", {}, ["empty"]),
    "blank": (" \n,,\n", {}, ["empty"]),
    "header only": ("age,sex\n", {}, ["no rows"]),
    "cut off": (TEXT[:-3], {}, ["line 41", "cut off"]),
    "open quote": (TEXT + '60,"F', {}, ["line 42", "quote"]),
    "long row": (TEXT.replace("25,M", "25,M,x"), {}, ["line 7", "3 cells", "`separator`"]),
    "short row": (TEXT.replace("25,M", "25"), {}, ["line 7", "1 cell "]),
    "stray": (TEXT.replace("25,", "2S,"), {}, ["line 7", "'age'", "'2S'", "`missing`", "`types`"]),
    "stray first": (TEXT.replace("20,", "old,"), {}, ["line 2", "'old'", "`header_row`"]),
    "stray after a break": ('a,b\n1,"x\ny"\n2,x\n3,x\nl,x\n', {}, ["line 6", "'l'"]),
    "frequent stray": (TEXT + "refused,F\n" * 20, {}, ["line 42", "19 more"]),
    "infinite": (TEXT.replace("25,", "-inf,"), {}, ["line 7", "infinite"]),
    "overflow": (TEXT.replace("25,", "1e999,"), {}, ["line 7", "infinite"]),
    "two units": ("a,b\n$1,x\n€2,y\n", {}, ["line 3", "unit"]),
    "same name": ("age,Age\n1,2\n", {}, ["'Age'", "column 2"]),
    "decimal": ("a;b\n1.234;x\n", {}, ["line 2", "'1.234'", "`decimal`"]),
    "two marks": ("a;b\n1.5;x\n2.5;x\n3,5;x\n", {}, ["line 4", "`decimal`"]),
    "date order": ("a,b\n01/02/2024,1\n", {}, ["line 2", "`date_order`"]),
    "year first or last": ("a,b\n24-01-31,1\n", {}, ['"dmy" or "ymd"']),
    "no such day": ("a,b\n2024-01-01,1\n2024-13-01,1\n", {}, ["line 3", "not a date"]),
    "binary": (b"\x00\x01\x81\xff", {}, ["`encoding`"]),
    "xls": (b"\xd0\xcf\x11\xe0....", {}, ["xlsx"]),
    "members": (archive("a.csv", "b.csv"), {}, ["'a.csv', 'b.csv'", "`member`"]),
    "sheets": (workbook("a", "b"), {}, ["'a', 'b'", "`sheet`"]),
    "no such sheet": (FORMATS["xlsx"], {"sheet": "z"}, ["'z'", "'a'"]),
    "too few names": (TEXT, {"columns": ["a"]}, ["2 columns", "`columns`"]),
    "no such line": (TEXT, {"header_row": 99}, ["`header_row`"]),
    "wrong type": (TEXT, {"types": {"sex": "numeric"}}, ["line 2", "'F'"]),
}


@pytest.mark.parametrize("case", BAD)
def test_message_names_the_cause(tmp_path, case):
    content, options, words = BAD[case]
    message = refusal(tmp_path, content, **options)
    assert all(word in message for word in words), message


@pytest.mark.parametrize("form", ["gzip", "zip", "xlsx", "parquet"])
def test_cut_off_containers(tmp_path, form):
    assert "cut off" in refusal(tmp_path, FORMATS[form][:-30])


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("limit", ["rows", "columns", "cells", "bytes when unpacked"])
def test_limits(tmp_path, monkeypatch, form, limit):
    size = len(TEXT) - 1 if form in ("csv", "gzip") else len(FORMATS[form]) + 1
    if limit == "bytes when unpacked" and form in ("zip", "parquet"):
        size = len(TEXT) - 1
    monkeypatch.setitem(LIMITS, limit, size if limit.startswith("bytes") else 1)
    assert f"{LIMITS[limit]:,} {limit}" in refusal(tmp_path, FORMATS[form])


@pytest.mark.parametrize("form", FORMATS)
def test_damage_never_ends_in_another_exception(tmp_path, form):
    rng = np.random.default_rng(0)
    for _ in range(12):
        data = np.frombuffer(FORMATS[form], np.uint8).copy()
        data[rng.integers(len(data), size=2)] = rng.integers(256, size=2)
        (tmp_path / "t").write_bytes(data.tobytes())
        with contextlib.suppress(InputError):
            read_table(tmp_path / "t")


def test_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"nowhere\.csv: cannot be opened"):
        read_table(tmp_path / "nowhere.csv")


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"a": [1, np.inf]}), "north: row 2, column 'a'.*infinite"),
        (pd.DataFrame({"a": [[1], [2]]}), "lists"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns"),
        (pd.DataFrame({"a": []}), "no rows"),
        ([[1, 2]], "DataFrame"),
    ],
)
def test_bad_dataframes(frame, message):
    with pytest.raises(InputError, match=message):
        tidy(frame, name="north")


@pytest.mark.parametrize(
    "options", [{"header": 1}, {"header_row": -1}, {"encoding": "rot13"}, {"separator": ",,"}]
)
def test_bad_options(options):
    with pytest.raises(ValidationError):
        ReadOptions(**options)
