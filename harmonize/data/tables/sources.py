"""Open a file by its content: gzip, zip, xlsx, Parquet or delimited text."""

import gzip
import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from harmonize.data.tables.grid import Grid, cell_text
from harmonize.data.tables.limits import LIMITS, check_limit, check_shape
from harmonize.data.tables.options import ReadOptions
from harmonize.data.tables.spelling import listing, match_name
from harmonize.errors import InputError

SIZE = "bytes when unpacked"
TABLE_SUFFIXES = {".csv", ".tsv", ".tab", ".data", ".dat", ".test", ".xlsx", ".parquet", ".gz"}
DOMINANCE = 10  # a member or sheet is chosen unasked when it is this many times the next


@contextmanager
def _opening(what: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the libraries report a damaged file in a dozen different ways
        reason = str(error).partition("\n")[0][:120]
        raise InputError(
            f"this {what} is cut off, damaged or locked ({reason}). Copy or export it again."
        ) from None


def unpack(path: Path, options: ReadOptions, notes: list[str]) -> bytes:
    """The bytes of the table itself, out of any gzip or zip around it."""
    try:
        check_limit(SIZE, path.stat().st_size)
        with path.open("rb") as file:
            data = _read_capped(file)
    except OSError as error:
        raise InputError(f"cannot be opened ({error.strerror}). Check the path.") from None
    for _ in range(3):
        if data.startswith(b"\x1f\x8b"):
            check_limit(SIZE, _gzip_size(data))
            data = gzip.decompress(data)
        elif data.startswith((b"PK\x03\x04", b"PK\x05\x06")) and not is_workbook(data):
            data = _unzip(data, options.member, notes)
        elif data.startswith(b"\xd0\xcf\x11\xe0"):
            raise InputError("this is an old .xls or a locked workbook. Save it as xlsx or CSV.")
        else:
            return data
    raise InputError("archives are nested too deeply. Unpack the table first.")


def _read_capped(file: IO[bytes]) -> bytes:
    chunks, size = [], 0
    while chunk := file.read(1 << 24):
        check_limit(SIZE, size := size + len(chunk))
        chunks.append(chunk)
    return b"".join(chunks)


def _gzip_size(data: bytes) -> int:
    """Measure without keeping anything: the size that a gzip file declares cannot be trusted."""
    with _opening("gzip file"), gzip.open(io.BytesIO(data)) as file:
        return file.seek(LIMITS[SIZE] + 1)


def is_workbook(data: bytes) -> bool:
    if not data.startswith(b"PK\x03\x04"):
        return False
    with _opening("zip or xlsx file"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        return "xl/workbook.xml" in archive.namelist()


def _unzip(data: bytes, member: str | None, notes: list[str]) -> bytes:
    with _opening("zip file"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        sizes = {
            info.filename: info.file_size
            for info in archive.infolist()
            if not info.is_dir() and not PurePosixPath(info.filename).name.startswith(".")
        }
        if "content.xml" in sizes:
            raise InputError("this is an OpenDocument file. Save it as xlsx or CSV.")
        if member is None:
            tables = [n for n in sizes if PurePosixPath(n).suffix.lower() in TABLE_SUFFIXES]
            chosen = _largest({name: sizes[name] for name in tables or sizes}, "member", notes)
        else:
            inside = [name for name in sizes if name.endswith(f"/{member}")]
            chosen = _named(inside[0] if len(inside) == 1 else member, list(sizes), "member")
        check_limit(SIZE, sizes[chosen])
        with archive.open(chosen) as file:
            return _read_capped(file)


def _largest(sizes: dict[str, int], key: str, notes: list[str]) -> str:
    names = sorted((name for name in sizes if sizes[name]), key=lambda name: -sizes[name])
    if not names:
        raise InputError("the file is empty. Export the table again.")
    if len(names) > 1:
        if sizes[names[0]] < DOMINANCE * sizes[names[1]]:
            raise InputError(f"holds several tables: {listing(map(repr, names))}. Set `{key}`.")
        notes.append(
            f"Read {names[0]!r}, the largest {key}, and not {listing(map(repr, names[1:]))}; "
            f"`{key}` chooses another."
        )
    return names[0]


def _named(name: str, names: list[str], key: str) -> str:
    if (found := match_name(name, names)) is None:
        raise InputError(f"has no {key} {name!r}. Set `{key}` to: {listing(map(repr, names))}.")
    return found


def read_workbook(data: bytes, options: ReadOptions, notes: list[str]) -> Grid:
    import openpyxl  # slow to import, and most files are not workbooks

    with _opening("workbook"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_limit(SIZE, sum(info.file_size for info in archive.infolist()))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            with closing(book):
                return _choose_sheet({s.title: s for s in book.worksheets}, options, notes)


def _choose_sheet(sheets: dict[str, Any], options: ReadOptions, notes: list[str]) -> Grid:
    names, wanted = list(sheets), options.sheet
    if isinstance(wanted, int) and 1 <= wanted <= len(names):
        wanted = names[wanted - 1]
    if wanted is not None:
        return _sheet_grid(sheets[_named(str(wanted), names, "sheet")], options.decimal)
    visible = [name for name in names if sheets[name].sheet_state == "visible"]
    grids = {name: _sheet_grid(sheets[name], options.decimal) for name in visible}
    return grids[_largest({n: int(grid.filled.sum()) for n, grid in grids.items()}, "sheet", notes)]


def _sheet_grid(sheet: Any, decimal: str | None) -> Grid:
    sheet.reset_dimensions()  # some programs declare a wrong size, which would hide rows

    def texts(row: tuple[object, ...]) -> list[str]:
        cells = [cell_text(value, decimal) for value in row]
        while cells and not cells[-1]:
            cells.pop()
        check_limit("columns", len(cells))
        return cells

    return Grid.collect(enumerate(map(texts, sheet.iter_rows(values_only=True)), 1), unit="row")


def read_parquet(data: bytes) -> pd.DataFrame:
    import pyarrow.parquet as pq

    with _opening("Parquet file"):
        meta = pq.read_metadata(pa.BufferReader(data))
        check_shape(meta.num_rows, meta.num_columns)
        groups = map(meta.row_group, range(meta.num_row_groups))
        check_limit(SIZE, sum(group.total_byte_size for group in groups))
        schema = meta.schema.to_arrow_schema()
        for field in schema:
            if pa.types.is_nested(field.type):
                raise InputError(f"column {field.name!r} holds lists or records. Flatten it.")
        # Text stays dictionary-encoded, so a long value repeated many times takes no room.
        table = pq.ParquetFile(pa.BufferReader(data), read_dictionary=schema.names).read()
        columns = [
            pc.cast(column, pa.string()) if pa.types.is_decimal(column.type) else column
            for column in table.columns
        ]
        frame = pa.table(columns, names=table.column_names).to_pandas(integer_object_nulls=True)
    return frame.loc[:, ~frame.columns.str.fullmatch(r"__index_level_\d+__")]
