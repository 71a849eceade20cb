"""Write a CSV file that is safe to open in a spreadsheet."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from harmonize.data.tables.numerals import matches

# A spreadsheet takes these for formulas. Counting apostrophes in makes the escape reversible.
FORMULA = r"(?s:'*\s*[-=+@＝＋－＠].*)"
BATCH_ROWS = 50_000


def escape(texts: pd.Series) -> pd.Series:
    risky = matches(texts, FORMULA) & ~matches(texts, r"-\d+(?:\.\d+)?")
    return texts.where(~risky, "'" + texts)


def unescape(texts: pd.Series) -> pd.Series:
    escaped = matches(texts, "'" + FORMULA)
    return texts.where(~escaped, texts.str.slice(1)) if escaped.any() else texts


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write UTF-8 with a header. Text that could start a formula gets a leading apostrophe."""
    columns = [_cells(column) for _, column in frame.items()]
    comma = pa.scalar(",", pa.large_string())
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(_text_cells(pd.Series(map(str, frame.columns)))) + "\n")
        for start in range(0, len(frame), BATCH_ROWS):
            batch = [column.slice(start, BATCH_ROWS) for column in columns]
            lines = pc.binary_join_element_wise(*batch, comma, null_handling="replace")
            file.write("\n".join(lines.to_pylist()) + "\n")


def _cells(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "iuf":
        return pc.cast(pa.array(column), pa.large_string())
    codes, values = pd.factorize(column)
    texts = pa.array(_text_cells(pd.Series(values)), pa.large_string())
    return texts.take(pa.array(codes, mask=np.less(codes, 0)))


def _text_cells(values: pd.Series) -> pd.Series:
    texts = escape(values.astype("str"))
    quote = texts.str.contains(r'[",;|\t\r\n]')
    return texts.where(~quote, '"' + texts.str.replace('"', '""') + '"')
