"""A caller's DataFrame in the pipeline's column types, and back in its own."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from harmonize.common.errors import InputError
from harmonize.data.tables.table import as_categorical, kind_of


@dataclass(frozen=True)
class Form:
    """The type of one of the caller's columns, and the value behind each category's text."""

    dtype: Any
    values: dict[str, Any]

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        column = _inferred(column)
        if kind_of(column) != "categorical":
            return cls(column.dtype, {})
        if column.dtype.kind in "mc" or isinstance(column.dtype, pd.PeriodDtype | pd.IntervalDtype):
            raise InputError(
                f"Column {column.name!r} is of type {column.dtype}. Turn it into numbers, dates, "
                "text or categories."
            )
        distinct = column.dropna().drop_duplicates()
        return cls(column.dtype, dict(zip(as_categorical(distinct), distinct, strict=True)))

    def plain(self, column: pd.Series) -> pd.Series:
        """Numbers, dates without a time zone, or categories of text."""
        column = _inferred(column).reset_index(drop=True)
        if self.values or kind_of(column) == "categorical":
            return as_categorical(column)
        if column.dtype.kind == "M":
            return column.dt.tz_convert(None) if column.dt.tz else column
        return column.astype(float)

    def restore(self, column: pd.Series) -> pd.Series:
        if self.values:
            return self._categories(column.astype("category"))
        if kind_of(column) == "categorical":  # the column was empty
            return pd.Series(None, column.index, self.dtype)
        if zone := getattr(self.dtype, "tz", None):
            column = column.dt.tz_localize("UTC").dt.tz_convert(zone)
        return self._cast(column)

    def _categories(self, column: pd.Series) -> pd.Series:
        """The caller's own list of categories is not given back: it would publish the rare ones."""
        column = column.cat.rename_categories(lambda text: self.values.get(text, text))
        if not isinstance(self.dtype, pd.CategoricalDtype):
            return self._cast(column.astype(object))
        shown = column.cat.categories
        order = self.dtype.categories.get_indexer(shown).argsort(kind="stable")
        return column.cat.reorder_categories(shown[order], ordered=bool(self.dtype.ordered))

    def _cast(self, column: pd.Series) -> pd.Series:
        no_room_for_gaps = self.dtype.kind in "iub" and not hasattr(self.dtype, "na_value")
        return column if no_room_for_gaps and column.hasnans else column.astype(self.dtype)


def _inferred(column: pd.Series) -> pd.Series:
    """A column of Python numbers or dates gets their type."""
    held = pd.api.types.infer_dtype(column) if column.dtype == object else None
    if held in ("mixed", "mixed-integer") and column.map(pd.api.types.is_list_like).any():
        raise InputError(f"Column {column.name!r} holds lists or records. Flatten it.")
    if held in ("date", "datetime"):
        return pd.to_datetime(column)
    numbers = ("integer", "floating", "mixed-integer-float", "decimal")
    return pd.to_numeric(column) if held in numbers else column
