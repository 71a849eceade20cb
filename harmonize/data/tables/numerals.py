"""Numbers as people write them: 1,234.5 and 1.234,5 and $5 and 12% and (300)."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

UNIT = r"[$€£¥₹%]|\b(?:USD|EUR|GBP|CHF)\b"
SPACE = "[ \xa0\u2009\u202f]"
INFINITY = r"[+-]?(?:inf|infinity|∞)"


def _grammar(decimal: str) -> str:
    mark, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    western = rf"[1-9]\d{{0,2}}(?:(?:{group}|{SPACE}|['’])\d{{3}})+"
    indian = rf"[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}" if decimal == "." else western
    return rf"[+-]?(?:(?:{western}|{indian}|\d+)(?:{mark}\d*)?|{mark}\d+)(?:[eE][+-]?\d+)?"


def matches(values: pd.Series, pattern: str) -> np.ndarray:
    """Whether the whole of each value fits the pattern."""
    found = pc.match_substring_regex(pa.array(values, pa.large_string()), f"^(?:{pattern})$")
    return np.asarray(found.fill_null(False))


def parse_numbers(values: pd.Series) -> dict[str, np.ndarray]:
    """The values read with a decimal point and with a decimal comma; NaN where that fails."""
    try:
        point = _floats(values)
    except pa.ArrowInvalid:
        values = _undecorated(values)
        return {decimal: _parse(values, decimal) for decimal in ".,"}
    # Plain numbers, the common case. Only a short one like 1.234 has a second reading.
    dotted = np.asarray(values.str.contains(".", regex=False, na=False))
    short = dotted & np.asarray(values.str.len() <= len("-123.456"))
    comma = np.where(dotted, np.nan, point)
    comma[short] = _parse(values[short], ",")
    return {".": point, ",": comma}


def units(values: pd.Series) -> list[str]:
    """The currency and percent signs that `parse_numbers` ignores in these values."""
    marked = values[matches(values, r".*[^-+\d.,eE].*")]
    return sorted(marked.str.extract(f"({UNIT})")[0].dropna().unique())


def _undecorated(values: pd.Series) -> pd.Series:
    for pattern, replacement in [
        ("^[−–]", "-"),
        (rf"^([-+(]?)(?:{UNIT}){SPACE}?", r"\1"),
        (rf"{SPACE}?(?:{UNIT})(\)?)$", r"\1"),
        (r"^\(([\d.,]+)\)$", r"-\1"),  # accountants' negatives
        (r"^([\d.,]+)-$", r"-\1"),
    ]:
        values = values.str.replace(pattern, replacement, regex=True)
    return values


def _parse(values: pd.Series, decimal: str) -> np.ndarray:
    numbers = np.full(len(values), np.nan)
    valid = matches(values, _grammar(decimal))
    digits = values[valid].str.replace(rf"^\+|[^-+\deE{decimal}]", "", regex=True)
    numbers[valid] = _floats(digits.str.replace(",", "."))
    numbers[~valid] = np.where(matches(values[~valid], f"(?i:{INFINITY})"), np.inf, np.nan)
    return numbers


def _floats(digits: pd.Series) -> np.ndarray:
    return np.array(pc.cast(pa.array(digits, pa.large_string()), pa.float64()), float)
