"""The formats that are not delimited text. A library reads each."""

import codecs
import io
import re
from pathlib import Path
from typing import Any

import arff
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
from python_calamine import SheetVisibleEnum, load_workbook

from harmonize.data.tables.grid import ROWS, Grid, cell_text
from harmonize.data.tables.limits import check_limit, check_shape
from harmonize.data.tables.options import ReadOptions
from harmonize.data.tables.sources import SIZE, largest, named
from harmonize.data.tables.spelling import listing
from harmonize.data.tables.table import Note
from harmonize.data.tables.text import check_western, decode

STATISTICAL: dict[str, Any] = {
    "Stata": pyreadstat.read_dta,
    "SPSS": pyreadstat.read_sav,
    "SAS": pyreadstat.read_sas7bdat,
    "SAS transport": pyreadstat.read_xport,
}
STATA_MONTHS = {"%tm": 1, "%tq": 3, "%th": 6}  # periods since 1960, which pyreadstat leaves counted


def read_workbook(data: bytes, options: ReadOptions, notes: list[str]) -> Grid:
    book, wanted = load_workbook(io.BytesIO(data)), options.sheet
    if isinstance(wanted, int) and 1 <= wanted <= len(book.sheet_names):
        wanted = book.sheet_names[wanted - 1]
    names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    grids = {}
    for name in names if wanted is None else [named(str(wanted), book.sheet_names, "sheet")]:
        rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
        texts = [[cell_text(value, options.decimal) for value in row] for row in rows]
        grids[name] = Grid(pa.array(texts, ROWS), range(1, len(rows) + 1), "row")
    return grids[largest({name: grid.filled.sum() for name, grid in grids.items()}, "sheet", notes)]


def read_parquet(data: bytes) -> pd.DataFrame:
    meta = pq.read_metadata(pa.BufferReader(data))
    check_shape(meta.num_rows, meta.num_columns)
    check_limit(SIZE, sum(meta.row_group(i).total_byte_size for i in range(meta.num_row_groups)))
    # Text stays dictionary-encoded, so a long value repeated many times takes no room.
    table = pq.read_table(pa.BufferReader(data), read_dictionary=meta.schema.names)
    frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    return frame.loc[:, ~frame.columns.str.fullmatch(r"__index_level_\d+__")]


def read_arff(data: bytes, options: ReadOptions, notes: list[str]) -> pd.DataFrame:
    text = decode(data, options.encoding, notes)
    # The library knows no dates, so they come as text and are typed like any other file's.
    found = arff.loads(
        re.sub(r"""(?im)^(@attribute\s+('.*?'|".*?"|\S+)\s+)date\b.*""", r"\1string", text)
    )
    frame = pd.DataFrame(found["data"], columns=[name for name, _ in found["attributes"]])
    return frame.astype(
        {n: "category" for n, kind in found["attributes"] if isinstance(kind, list)}
    )


def read_statistical(
    kind: str, data: bytes, path: Path, options: ReadOptions, notes: list[str]
) -> pd.DataFrame:
    """The file's own missing codes become gaps, and its labelled codes categories."""
    encoding = options.encoding and codecs.lookup(options.encoding).name
    _, meta = STATISTICAL[kind](io.BytesIO(data), encoding=encoding, metadataonly=True)
    check_shape(meta.number_rows or 0, meta.number_columns)
    frame, meta = STATISTICAL[kind](io.BytesIO(data), encoding=encoding)
    label_sets = meta.value_labels
    catalogs = filter(
        Path.is_file, [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
    )
    if kind == "SAS" and (catalog := next(catalogs, None)):
        label_sets = pyreadstat.read_sas7bcat(catalog, encoding=encoding)[1].value_labels
    if kind == "Stata" and not (encoding or re.match(rb".*<release>1(1[89]|2)", data[:40])):
        texts = frame.select_dtypes(exclude="number").to_csv()  # old files name no code page
        check_western(f"{label_sets} {texts}")
    options = options.for_columns(list(frame))
    for name, column in frame.items():
        if months := STATA_MONTHS.get(
            meta.original_variable_types[name][:3] if kind == "Stata" else ""
        ):
            counts = (column.to_numpy(float) * months).astype("timedelta64[M]")
            frame[name] = (np.datetime64("1960-01") + counts).astype("datetime64[s]")
        elif meta.readstat_variable_types[name] == "float":
            frame[name] = column.astype("float32")
        if labels := label_sets.get(meta.variable_to_label.get(name)):
            frame[name] = _labelled(name, frame[name], labels, options, notes)
    return frame


def _labelled(
    name: str, column: pd.Series, labels: dict[Any, str], options: ReadOptions, notes: list[str]
) -> pd.Series:
    """Labels on most values make categories. Labels on a few, such as 99 "Refused", do not."""
    markers = {marker.casefold() for marker in options.markers(name)}
    gaps = [c for c in labels if {cell_text(c).casefold(), labels[c].casefold()} & markers]
    column = column.mask(column.isin(gaps))
    codes = sorted(column.dropna().unique())
    found = [f"{cell_text(code)} {labels[code]!r}" for code in codes if code in labels]
    usual = "categorical" if len(found) > len(codes) / 2 else None
    if options.types.get(name, usual) == "categorical":
        return column.map({c: labels.get(c, cell_text(c)) for c in codes}).astype("category")
    if found and name not in options.types:
        text = f"Column {name!r} keeps its codes, as few have a label ({listing(found)})"
        notes.append(Note.on(name, f"{text}; see `missing` and `types`."))
    return column
