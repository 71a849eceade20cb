"""From a file or a DataFrame to a typed table."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from harmonize.data.tables.columns import TextColumn, gap_numbers
from harmonize.data.tables.delimited import read_delimited
from harmonize.data.tables.grid import SPACE, Grid, cell_text
from harmonize.data.tables.layout import find_layout
from harmonize.data.tables.limits import check_shape
from harmonize.data.tables.options import DEFAULTS, ReadOptions
from harmonize.data.tables.sources import is_workbook, read_parquet, read_workbook, unpack
from harmonize.data.tables.spelling import counted, fold_value, match_name, suggestion
from harmonize.data.tables.table import Note, Table, as_categorical
from harmonize.data.tables.writer import unescape
from harmonize.errors import InputError


def read_table(
    path: str | Path, options: ReadOptions = DEFAULTS, *, unused: Iterable[str] = ()
) -> Table:
    """Read CSV, TSV, xlsx or Parquet, which may be inside gzip or zip."""
    notes: list[str] = []
    with _blaming(str(path)):
        data = unpack(Path(path), options, notes)
        if data.startswith(b"PAR1"):
            return _from_frame(read_parquet(data), options, notes, unused)
        if is_workbook(data):
            return _from_grid(read_workbook(data, options, notes), {"."}, options, notes, unused)
        grid, separator = read_delimited(data, options, notes)
        # Whoever separates with commas is unlikely to use them as the decimal mark.
        return _from_grid(grid, {"."} if separator == "," else set(), options, notes, unused)


def tidy(
    frame: pd.DataFrame,
    options: ReadOptions = DEFAULTS,
    name: str = "table",
    *,
    unused: Iterable[str] = (),
) -> Table:
    """Type and clean a DataFrame as `read_table` does a file. Its index is not used."""
    with _blaming(name):
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"expected a pandas DataFrame, not {type(frame).__name__}.")
        stated = {str(n): "categorical" for n, dtype in frame.dtypes.items() if dtype == "category"}
        return _from_frame(
            frame, options.model_copy(update={"types": stated | options.types}), [], unused
        )


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _from_grid(
    grid: Grid, marks: set[str], options: ReadOptions, notes: list[str], unused: Iterable[str]
) -> Table:
    layout = find_layout(grid, options, notes)
    cells = {j: grid.column(j, layout.rows).dictionary_encode() for j in range(len(layout.names))}
    kept = [j for j in cells if layout.names[j] or cells[j].dictionary.to_pylist() != [""]]
    if len(kept) < len(cells):
        notes.append(f"Skipped {counted(len(cells) - len(kept), 'column')} with no name or values.")
    names, unused = _clean_names([layout.names[j] for j in kept], notes, unused)
    options = _for_names(options, list(names), notes)
    columns: dict[str, TextColumn | pd.Series] = {
        name: TextColumn(
            name,
            pd.Series(cells[j].dictionary, dtype="str"),
            cells[j].indices.to_numpy(),
            options,
            lambda row: grid.where(layout.rows[row]),
        )
        for name, j in ((name, kept[i]) for name, i in names.items())
    }
    return _convert(columns, marks, options, notes, unused)


def _from_frame(
    frame: pd.DataFrame, options: ReadOptions, notes: list[str], unused: Iterable[str]
) -> Table:
    if frame.empty:
        raise InputError("has no rows of data, or no columns.")
    check_shape(*frame.shape)
    names, unused = _clean_names([str(name) for name in frame.columns], notes, unused)
    options = _for_names(options, list(names), notes)
    columns = {}
    for name, j in names.items():
        column = frame.iloc[:, j].reset_index(drop=True)
        try:
            columns[name] = _frame_column(name, column, options)
        except InputError:
            if name not in unused:
                raise
            columns[name] = _frame_column(name, column.map(str), options)
    return _convert(columns, {"."}, options, notes, unused)


def _frame_column(name: str, column: pd.Series, options: ReadOptions) -> TextColumn | pd.Series:
    """Keep a column that already has its type; send any other through the rules for text."""
    declared = "categorical" if name in options.exact else options.types.get(name)
    if column.dtype.kind == "M" and declared in (None, "date"):
        dates = pd.to_datetime(column, utc=True).dt.tz_localize(None)
        return dates.astype("datetime64[us]")
    if column.dtype.kind in "iuf" and declared != "date":
        numbers = column.to_numpy(dtype=float, na_value=np.nan)
        if column.dtype == "float32":  # 0.1 and not 0.10000000149
            numbers = np.asarray(pa.array(column.to_numpy()).cast(pa.string()).cast(pa.float64()))
        gap = np.isin(numbers, gap_numbers(options))
        if (infinite := np.isinf(numbers) & ~gap).any():
            raise InputError(
                f"{_row(int(infinite.argmax()))}, column {name!r}: the value is infinite. "
                "Correct it, or list it under `missing`."
            )
        if column.dtype.kind == "f" or not (np.abs(numbers) >= 2**53).any():
            typed = pd.Series(np.where(gap, np.nan, numbers))
            return as_categorical(typed) if declared == "categorical" else typed
    try:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
    except TypeError:
        raise InputError(f"column {name!r} holds lists or records. Flatten it.") from None
    texts = pd.Series(map(partial(cell_text, decimal=options.decimal), distinct), dtype="str")
    return TextColumn(name, texts.str.strip(SPACE), codes, options, _row)


def _row(position: int) -> str:
    return f"row {position + 1}"


def _convert(
    columns: dict[str, TextColumn | pd.Series],
    marks: set[str],
    options: ReadOptions,
    notes: list[str],
    unused: set[str],
) -> Table:
    """Type the text columns. If the format's decimal `marks` and all clear columns agree on one,
    it settles the unclear columns."""
    texts = [column for column in columns.values() if isinstance(column, TextColumn)]
    marks = marks | {mark for column in texts if (mark := column.decimal_evidence())}
    decimal = marks.pop() if len(marks) == 1 else None
    typed = dict(columns)
    for column in texts:
        own: list[str] = []
        try:
            typed[column.name] = column.convert(decimal, own)
        except InputError:
            if column.name not in unused:
                raise
            typed[column.name] = column._categories(own)
        if column.name not in unused:
            notes += [Note.on(column.name, text) for text in own]
    return Table(pd.DataFrame(typed), notes, frozenset(options.exact))


def _clean_names(
    given: Sequence[str], notes: list[str], unused: Iterable[str]
) -> tuple[dict[str, int], set[str]]:
    """Each column's position by its name, and the names that `unused` means."""
    names: list[str] = []
    for position, text in enumerate(unescape(pd.Series(given, dtype="str")), 1):
        name = " ".join(unicodedata.normalize("NFC", text).strip(SPACE).split())
        if not name:
            name = f"column_{position}"
            notes.append(f"Column {position} has no name, so it is called {name}.")
        names.append(name)
    first: dict[str, int] = {}
    for j, name in enumerate(names):
        first.setdefault(fold_value(name), j)
    kept = {names[j]: j for j in first.values()}
    spared = {found for name in unused if (found := match_name(name, kept))}
    for j, name in enumerate(names):
        if (i := first[fold_value(name)]) != j and names[i] not in spared:
            raise InputError(
                f"two columns are called {name!r} (the second is column {j + 1}). "
                "Rename one, or set `header_row` or `columns`."
            )
    return kept, spared


def _for_names(options: ReadOptions, names: list[str], notes: list[str]) -> ReadOptions:
    """The options in this table's spelling. They may serve other files, with other columns."""
    found = {name: match_name(name, names) for name in [*options.types, *options.exact]}
    for name in options.types:
        if found[name] is None:
            notes.append(
                Note.on(
                    name, f"`types` names {name!r}, which is not here.{suggestion(name, names)}"
                )
            )
    types = {found[name]: kind for name, kind in options.types.items() if found[name]}
    exact = [found[name] for name in options.exact if found[name]]
    return options.model_copy(update={"types": types, "exact": exact})
