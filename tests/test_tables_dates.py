"""Dates in every usual form, and what only looks like one."""

import pandas as pd
import pytest

from harmonize.common.errors import InputError
from harmonize.data.tables import ReadOptions, tidy
from harmonize.data.tables.table import kind_of


def column(values, **options):
    return tidy(pd.DataFrame({"a": values}), ReadOptions(**options)).frame["a"]


@pytest.mark.parametrize(
    ("text", "order", "date"),
    [
        ("01/02/2024", "dmy", "2024-02-01"),
        ("01/02/2024", "mdy", "2024-01-02"),
        ("24-02-01", "ymd", "2024-02-01"),
        ("31/12/99", None, "1999-12-31"),
        ("5-Mar-70", None, "1970-03-05"),
        ("March 5th, 2021", None, "2021-03-05"),
        ("1/13/2024 2:30 PM", None, "2024-01-13 14:30"),
        ("2024-01-01T00:30:00+01:00", None, "2023-12-31 23:30"),
        ("15SEP2021", None, "2021-09-15"),
        ("05SEP70", None, "1970-09-05"),
        ("15SEP2021:14:30:05", None, "2021-09-15 14:30:05"),
        ("15sep2021 14:30:05", None, "2021-09-15 14:30:05"),
        *[(text, None, "2021-09-01") for text in ("2021-09", "09/2021", "Sep 2021", "2021m9")],
        ("SEP2021", None, "2021-09-01"),
        ("20240131", None, "2024-01-31"),
        (20240131, None, "2024-01-31"),
        ("202401311430", None, "2024-01-31 14:30"),
        (20240131143005, None, "2024-01-31 14:30:05"),
        ("20240131T143005Z", None, "2024-01-31 14:30:05"),
        ("20240131143005+0100", None, "2024-01-31 13:30:05"),
    ],
)
def test_forms(text, order, date):
    assert column([text], date_order=order)[0] == pd.Timestamp(date)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (range(20240001, 20240400), "numeric"),  # record numbers, some of which could be dates
        ([202401, 202402], "numeric"),
        (["2009-10", "2010-11", "2011-12"], "categorical"),
        ([f"2021-{case:02}" for case in range(1, 40)], "categorical"),
    ],
)
def test_lookalikes_are_not_dates(values, kind):
    assert kind_of(column(values)) == kind


def test_a_declared_type_wins():
    assert column(["20240131"], types={"a": "numeric"})[0] == 20240131
    assert column([20240131], types={"a": "numeric"})[0] == 20240131
    assert column(["15SEP2021"], types={"a": "categorical"})[0] == "15SEP2021"
    assert column([202401], types={"a": "date"})[0] == pd.Timestamp("2024-01-01")


def test_an_identifier_is_not_taken_for_a_date():
    assert tidy(pd.DataFrame({"id": [20240131]}), unused=["id"]).frame["id"][0] == 20240131


@pytest.mark.parametrize("wrong", [20240231, 20241301])
def test_an_impossible_packed_date_is_refused(wrong):
    with pytest.raises(InputError, match=f"row 21.*'{wrong}' is not a date"):
        column([*range(20240101, 20240121), wrong])


@pytest.mark.parametrize(
    "values",
    [
        ["2024-01-31", "9999-12-31"],
        ["1/31/2024", "12/31/9999"],
        ["2024-01-31", "0001-01-01"],
        ["2024-01-31", "0000-00-00"],
        [20240131, 99991231],
        [20240131, 0],
        ["20240131", "00000000"],
        pd.Series(["2024-01-31", "9999-12-31"], dtype="datetime64[s]"),
    ],
)
def test_placeholders_are_gaps_with_a_note(values):
    table = tidy(pd.DataFrame({"a": values}))
    assert table.frame["a"].tolist() == [pd.Timestamp("2024-01-31"), pd.NaT]
    assert "as a gap in 1 row" in table.notes[-1]


def test_placeholders_can_be_kept_or_added():
    assert column(["9999-12-31"], placeholder_dates="keep")[0].year == 9999
    for values in (["31.01.2024", "01.01.1900"], pd.to_datetime(["2024-01-31", "1900-01-01"])):
        assert column(values, missing=["1900-01-01"]).isna().tolist() == [False, True]
