"""Write a CSV file that is safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

# A spreadsheet takes these for formulas, also after a semicolon or a tab if it splits cells there.
# Counting apostrophes in makes the escape reversible.
START, FORMULA = r"(^|[;\t])", r"""('*[ \n"]*[-=+@＝＋－＠])"""


def escape(texts: pd.Series) -> pd.Series:
    texts = texts.astype("str").str.replace(r"\r\n?", "\n", regex=True)
    escaped = texts.str.replace(START + FORMULA, r"\1'\2", regex=True)
    return escaped.mask(texts.str.fullmatch(r"-\d+(?:\.\d+)?"), texts)


def unescape(texts: pd.Series) -> pd.Series:
    return texts.str.replace(f"{START}'{FORMULA}", r"\1\2", regex=True)


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write UTF-8 with a header. Text that could start a formula gets a leading apostrophe."""
    cells = pd.DataFrame({j: _cells(column) for j, (_, column) in enumerate(frame.items())})
    header = escape(pd.Series(map(str, frame.columns))).tolist()
    cells.to_csv(path, header=header, index=False, lineterminator="\n", compression=None)


def _cells(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "iuf":  # Arrow writes 3 for 3.0
        return pd.Series(pa.array(column).cast(pa.large_string()), dtype="str")
    codes, values = pd.factorize(column)
    return pd.Series(escape(pd.Series(values)).array.take(codes, allow_fill=True))
