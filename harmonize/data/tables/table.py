"""A table that has been read, and the types that its columns may have."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from harmonize.data.tables.options import Kind


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of float64, datetime64 or categories of text, and what was decided to get them."""

    frame: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    exact: frozenset[str] = frozenset()  # columns whose spellings must not be merged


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
