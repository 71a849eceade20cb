"""Rows of text cells, before anything is known about headers or types."""

from collections.abc import Sequence
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from harmonize.data.tables.limits import check_shape
from harmonize.data.tables.table import number_text

SPACE = " \t\r\n\xa0\u2009\u202f\u3000\u200b\ufeff"
ROWS = pa.large_list(pa.large_string())


class Grid:
    """Rows of any length, held in one Arrow array so that millions of cells stay cheap."""

    def __init__(self, rows: pa.Array, lines: Sequence[int], unit: str = "line") -> None:
        self.lines = pd.Index(lines, name=unit)  # where each row starts in the file, from 1
        self.written = rows.flatten()
        self.cells = pc.utf8_trim(self.written, SPACE)
        offsets = rows.offsets.to_numpy()
        self.starts, self.widths = offsets[:-1], np.diff(offsets)
        filled = np.flatnonzero(pc.binary_length(self.cells).to_numpy())
        before = np.searchsorted(filled, offsets)
        self.filled = np.diff(before)  # how many cells of each row hold something
        ends = np.append(filled, 0)[before[1:] - 1] + 1
        self.used = np.where(self.filled > 0, ends - self.starts, 0)  # without trailing blanks
        check_shape(0, int(self.used.max(initial=0)))

    def row(self, index: int) -> list[str]:
        return self.cells.slice(self.starts[index], self.widths[index]).to_pylist()

    def column(self, position: int, rows: np.ndarray) -> pd.Series:
        """The cells of `rows` at one position, as written; empty where a row is too short."""
        indices = pa.array(self.starts[rows] + position, mask=self.widths[rows] <= position)
        return pd.Series(self.written.take(indices).fill_null(""), dtype="str")

    def where(self, index: int) -> str:
        return f"{self.lines.name} {self.lines[index]}"


def commonest(values: np.ndarray) -> int:
    """The commonest of some counts; the largest of them on a tie."""
    counts = np.bincount(values)
    return int(np.flatnonzero(counts == counts.max())[-1])


def cell_text(value: object, decimal: str | None = None) -> str:
    """A typed cell of a sheet or a DataFrame, as the text that reads back to it."""
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, float | np.floating | Decimal):
        text = str(value) if isinstance(value, Decimal) else number_text(float(value))
        return text.replace(".", decimal or ".")
    if isinstance(value, timedelta):
        return clock_text(value.total_seconds())
    return value.isoformat() if isinstance(value, date) else str(value)


def clock_text(seconds: float, step: int = 1) -> str:
    """A time of day or a duration, as 25:30:15 or, with a `step` of 60 seconds, as 25:30."""
    minutes, rest = divmod(round(abs(seconds) / step, 3 if step == 1 else 0) * step, 60)
    text = f"{'-' * (seconds < 0)}{minutes // 60:02.0f}:{minutes % 60:02.0f}"
    return f"{text}:{rest:06.3f}".removesuffix(".000") if step == 1 else text
