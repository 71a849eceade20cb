"""A table that has been read, and the types that its columns may have."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from harmonize.data.tables.options import Kind
from harmonize.data.tables.spelling import match_name


class Note(str):
    """A note about one column. It may quote that column's values."""

    column: str

    @classmethod
    def on(cls, column: str, text: str) -> Self:
        note = cls(text)
        note.column = column
        return note


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of float64, datetime64 or categories of text, and what was decided to get them."""

    frame: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    exact: frozenset[str] = frozenset()  # columns whose spellings must not be merged
    cells: pd.DataFrame = field(default_factory=pd.DataFrame)  # as written, before any cleaning

    def without(self, columns: Iterable[str]) -> "Table":
        """The other columns. No note remains about a column that the result does not have."""
        found = {match_name(column, self.frame.columns) for column in columns}
        frame = self.frame.drop(columns=list(found - {None}))
        notes = [n for n in self.notes if not isinstance(n, Note) or n.column in frame]
        return Table(frame, notes, self.exact.intersection(frame.columns))


def kind_of(column: pd.Series) -> Kind:
    if column.dtype.kind == "M":
        return "date"
    return "numeric" if column.dtype.kind in "iuf" else "categorical"


def categorical(labels: pd.Series, codes: np.ndarray) -> pd.Series:
    """The column whose row i is `labels[codes[i]]`. Labels may repeat; code -1 is a gap."""
    merged, categories = pd.factorize(labels.astype("str"), sort=True)
    values = pd.Categorical.from_codes(np.append(merged, -1)[codes], categories)
    return pd.Series(values)


def number_text(number: float) -> str:
    """The shortest text for a number: 3 and not 3.0."""
    return repr(float(number) + 0.0).removesuffix(".0")


def as_categorical(column: pd.Series) -> pd.Series:
    """Any column as categories of text."""
    codes, values = pd.factorize(column)
    labels = pd.Series(values)
    return categorical(labels.map(number_text) if column.dtype.kind == "f" else labels, codes)
