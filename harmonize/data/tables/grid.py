"""Rows of text cells, before anything is known about headers or types."""

from collections.abc import Iterable, Sequence
from datetime import date
from itertools import islice
from numbers import Integral, Real

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from harmonize.data.tables.limits import check_limit, check_shape
from harmonize.data.tables.table import number_text

SPACE = " \t\r\n\xa0\u2009\u202f\u3000\u200b\ufeff"
ROWS = pa.large_list(pa.large_string())


class Grid:
    """Rows of any length, held in one Arrow array so that millions of cells stay cheap."""

    def __init__(self, rows: pa.Array, lines: np.ndarray, unit: str = "line") -> None:
        self.lines = lines  # where each row starts in the file, counted from 1
        self.unit = unit  # "line" in a text file, "row" in a sheet
        self.cells = pc.utf8_trim(rows.flatten(), SPACE)
        offsets = rows.offsets.to_numpy()
        self.starts, self.widths = offsets[:-1], np.diff(offsets)
        check_shape(0, int(self.widths.max(initial=0)))
        check_limit("cells", len(self.cells))
        filled = np.flatnonzero(pc.binary_length(self.cells).to_numpy())
        before = np.searchsorted(filled, offsets)
        self.filled = np.diff(before)  # how many cells of each row hold something
        ends = np.append(filled, 0)[before[1:] - 1] + 1
        self.used = np.where(self.filled > 0, ends - self.starts, 0)  # without trailing blanks

    @classmethod
    def collect(cls, rows: Iterable[tuple[int, Sequence[str]]], unit: str = "line") -> "Grid":
        """Gather numbered rows a batch at a time, stopping as soon as a limit is passed."""
        batches, lines, cells = [pa.array([], ROWS)], list[int](), 0
        source = iter(rows)
        while batch := list(islice(source, 500)):
            lines.extend(line for line, _ in batch)
            batches.append(pa.array([row for _, row in batch], ROWS))
            cells += len(batches[-1].values)
            check_limit("rows", len(lines))
            check_limit("cells", cells)
        return cls(pa.concat_arrays(batches), np.array(lines, dtype=np.int64), unit)

    def row(self, index: int) -> list[str]:
        return self.cells.slice(self.starts[index], self.widths[index]).to_pylist()

    def column(self, position: int, rows: np.ndarray) -> pa.Array:
        """The cells of `rows` at one position; empty where a row is too short."""
        indices = pa.array(self.starts[rows] + position, mask=self.widths[rows] <= position)
        return self.cells.take(indices).fill_null("")

    def where(self, index: int) -> str:
        return f"{self.unit} {self.lines[index]}"


def commonest(values: np.ndarray) -> int:
    """The commonest of some counts; the largest of them on a tie."""
    counts = np.bincount(values)
    return int(np.flatnonzero(counts == counts.max())[-1])


def cell_text(value: object, decimal: str | None = None) -> str:
    """A typed cell of a sheet or a DataFrame, as the text that reads back to it."""
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, str | Integral):
        return str(value)
    if isinstance(value, Real):
        return number_text(float(value)).replace(".", decimal or ".")
    return value.isoformat() if isinstance(value, date) else str(value)
