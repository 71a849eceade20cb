"""Dates as people write them."""

import numpy as np
import pandas as pd

from harmonize.data.tables.numerals import matches

ZONE = r"(?: ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?))?"
TIME = rf"(?:(?:T|,? +)\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?{ZONE})?"
YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}"
SHORT_YEAR = r"\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d"
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}\.?"
DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
DAY_AND_MONTH = rf"(?:[A-Za-z]{{3,9}},? )?(?:{DAY}[- /]{MONTH}|{MONTH} {DAY}),?"
NAMED = rf"{DAY_AND_MONTH}[- /](?:\d{{4}}|\d\d)"
SERIAL = r"\d{5}(?:\.\d+)?"  # days, as a spreadsheet counts them
SERIAL_EPOCH = np.datetime64("1899-12-30")


def looks_like_date(values: pd.Series) -> np.ndarray:
    return matches(values, f"(?:{YEAR_FIRST}|{YEAR_LAST}|{SHORT_YEAR}|{NAMED}){TIME}")


def possible_orders(values: pd.Series) -> list[str]:
    """Nobody puts a two-digit year first, except with dashes."""
    return ["dmy", "mdy"] + ["ymd"] * bool(matches(values, rf"\d\d-\d\d-\d\d{TIME}").any())


def has_short_year(values: pd.Series) -> bool:
    return bool(matches(values, rf"(?:{SHORT_YEAR}|{DAY_AND_MONTH}[- /]\d\d){TIME}").any())


def parse_dates(values: pd.Series, order: str) -> np.ndarray:
    """The values as datetime64, in UTC if they name a zone; NaT where they are not dates.

    Forms that pass for numbers, 20240131 and a spreadsheet's 45322, are read too.
    """
    valid = looks_like_date(values) | matches(values, r"\d{8}")
    text = values.where(valid)
    if order == "ymd":
        text = text.str.replace(r"^(\d\d)[-/.](\d\d?)[-/.](\d\d?)(\D|$)", r"\2/\3/\1\4", regex=True)
    swap = r"\3-\2-\1\4" if order == "dmy" else r"\3-\1-\2\4"
    for pattern, replacement in [
        (r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)(\D|$)", swap),
        (r"^(69|[7-9]\d)(-\d\d?-)", r"19\1\2"),  # two-digit years run from 1969 to 2068
        (r"^(\d\d)(-\d\d?-)", r"20\1\2"),
        (rf"^({DAY_AND_MONTH})[- /](69|[7-9]\d)\b", r"\1 19\2"),
        (rf"^({DAY_AND_MONTH})[- /](\d\d)\b", r"\1 20\2"),
    ]:
        text = text.str.replace(pattern, replacement, regex=True)
    dates = _convert(text, "ISO8601")
    # The slow, lenient parser would swap a day and a month, so it gets no month above 12.
    rest = np.isnat(dates) & valid & ~matches(text, r"\d{4}[-/.](?:1[3-9]|[2-9]\d).*|\d{8}")
    dates[rest] = _convert(text[rest], "mixed")
    serial = matches(values, SERIAL)
    seconds = (values[serial].to_numpy(dtype=float) * 86_400).round()
    dates[serial] = SERIAL_EPOCH + seconds.astype("timedelta64[s]")
    return dates


def _convert(text: pd.Series, style: str) -> np.ndarray:
    dates = pd.to_datetime(text, format=style, errors="coerce", utc=True)
    return np.array(dates.dt.tz_localize(None), dtype="datetime64[us]")
