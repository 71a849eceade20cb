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

from harmonize.common.errors import InputError
from harmonize.data.tables.grid import ROWS, Grid, cell_text
from harmonize.data.tables.limits import check_limit, check_shape
from harmonize.data.tables.options import ReadOptions
from harmonize.data.tables.sources import SIZE, choose
from harmonize.data.tables.spelling import listing
from harmonize.data.tables.table import Note
from harmonize.data.tables.text import check_western, decode

STATISTICAL: dict[str, Any] = {
    "Stata": pyreadstat.read_dta,
    "SPSS": pyreadstat.read_sav,
    "SAS": pyreadstat.read_sas7bdat,
    "SAS transport": pyreadstat.read_xport,
}
# The ARFF library knows no dates, so they come as text and are typed like any other file's.
ARFF_DATE = r"""(?im)^(@attribute\s+('.*?'|".*?"|\S+)\s+)date\b.*"""
DATES = {  # display formats that mean a date, beyond those that pyreadstat knows
    "extra_date_formats": r"%-?t?d|(MONYY|YYMON|YYMM|MMYY|YYQ|WORDDAT[EX]|MOYR|QYR|WKYR)\d*\.?$",
    "extra_datetime_formats": r"%-?t[cC]",
}
STATA_MONTHS = {"%tm": 1, "%tq": 3, "%th": 6}  # periods since 1960, which pyreadstat leaves counted


def read_workbook(data: bytes, options: ReadOptions, notes: list[str]) -> Grid:
    book = load_workbook(io.BytesIO(data))
    wanted = dict[Any, Any](enumerate(book.sheet_names, 1)).get(options.sheet, options.sheet)
    names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    if wanted is not None:
        names = [choose(dict.fromkeys(book.sheet_names, 1), str(wanted), "sheet", notes)]
    grids = {}
    for name in names:
        rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
        texts = [[cell_text(value, options.decimal) for value in row] for row in rows]
        grids[name] = Grid(pa.array(texts, ROWS), range(1, len(rows) + 1), "row")
    return grids[choose({n: grid.filled.sum() for n, grid in grids.items()}, None, "sheet", notes)]


def read_frame(
    kind: str, data: bytes, path: Path, options: ReadOptions, notes: list[str]
) -> pd.DataFrame:
    if kind in STATISTICAL:
        return _statistical(kind, data, path, options, notes)
    return _parquet(data) if kind == "Parquet" else _arff(decode(data, options.encoding, notes))


def _parquet(data: bytes) -> pd.DataFrame:
    meta = pq.read_metadata(pa.BufferReader(data))
    check_shape(meta.num_rows, meta.num_columns)
    check_limit(SIZE, sum(meta.row_group(i).total_byte_size for i in range(meta.num_row_groups)))
    # Text stays dictionary-encoded, so a long value repeated many times takes no room.
    table = pq.read_table(pa.BufferReader(data), read_dictionary=meta.schema.names)
    frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("category"), object))
    return frame.loc[:, ~frame.columns.str.fullmatch(r"__index_level_\d+__")]


def _arff(text: str) -> pd.DataFrame:
    found = arff.loads(re.sub(ARFF_DATE, r"\1string", text))
    kinds = dict(found["attributes"])
    frame = pd.DataFrame(found["data"], columns=list(kinds))
    return frame.astype({name: "category" for name in kinds if isinstance(kinds[name], list)})


def _statistical(
    kind: str, data: bytes, path: Path, options: ReadOptions, notes: list[str]
) -> pd.DataFrame:
    """The file's own missing codes become gaps, and its labelled codes categories."""
    encoding = options.encoding and codecs.lookup(options.encoding).name
    _, meta = STATISTICAL[kind](io.BytesIO(data), encoding=encoding, metadataonly=True)
    check_shape(meta.number_rows or 0, meta.number_columns)
    if kind == "SAS transport" and len(data) % 80:
        raise InputError("this SAS transport file is cut off. Copy or export it again.")
    shown = list(map(str, meta.original_variable_types.values()))
    extra = {key: list(filter(re.compile(form).match, shown)) for key, form in DATES.items()}
    frame, meta = STATISTICAL[kind](io.BytesIO(data), encoding=encoding, **extra)
    label_sets = meta.value_labels
    catalogs = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
    if kind == "SAS" and (catalog := next(filter(Path.is_file, catalogs), None)):
        label_sets = pyreadstat.read_sas7bcat(catalog, encoding=encoding)[1].value_labels
    if kind == "Stata" and not (encoding or re.match(rb".*<release>1(1[89]|2)", data[:40])):
        texts = frame.select_dtypes(exclude="number").to_csv()  # old files name no code page
        check_western(f"{label_sets} {texts}")
    options = options.for_columns(list(frame))
    for name, column in frame.items():
        if months := STATA_MONTHS.get(str(meta.original_variable_types[name])[:3]):
            counts = (column.to_numpy(float) * months).astype("timedelta64[M]")
            frame[name] = (np.datetime64("1960-01") + counts).astype("datetime64[s]")
        elif meta.readstat_variable_types[name] == "float":
            frame[name] = column.astype("float32")
        label_set = re.sub(r"\d*\.$", "", meta.variable_to_label.get(name, ""))  # less SAS's width
        if labels := label_sets.get(label_set):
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
