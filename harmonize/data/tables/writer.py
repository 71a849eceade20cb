"""Write a table as it came in: with its labels and its words for a gap, and no text a formula."""

import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from string import ascii_lowercase
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from openpyxl.utils.exceptions import IllegalCharacterError
from pyreadstat import PyreadstatError, ReadstatError, write_dta, write_sav

from harmonize.common.errors import InputError
from harmonize.data.tables.gaps import KIND, gap_texts, kinds_apart
from harmonize.data.tables.grid import clock_text
from harmonize.data.tables.table import Legend, kind_of

Format = Literal["csv", "parquet", "dta", "sav", "xlsx"]
Columns = list[tuple[pd.Series, pd.Series, Legend]]  # each one's values, gap texts and legend
# A spreadsheet takes these for formulas, also after a semicolon or a tab if it splits cells there.
# Counting apostrophes in makes the escape reversible.
START, FORMULA = r"(^|[;\t])", r"""('*[ \n"]*[-=+@＝＋－＠])"""
NUMBER = r"-?\d+(?:\.\d+)?"


def escape(texts: pd.Series) -> pd.Series:
    texts = texts.astype("str").str.replace(r"\r\n?", "\n", regex=True)
    escaped = texts.str.replace(START + FORMULA, r"\1'\2", regex=True)
    return escaped.mask(texts.str.fullmatch(NUMBER), texts)


def unescape(texts: pd.Series) -> pd.Series:
    return texts.str.replace(f"{START}'{FORMULA}", r"\1\2", regex=True)


def write_table(
    frame: pd.DataFrame,
    path: str | Path,
    format: Format = "csv",
    legends: Mapping[str, Legend] | None = None,
) -> None:
    """Write a table in `format`, whatever the path's suffix. `legends` are those of a `Table`."""
    frame, legends, columns = frame.reset_index(drop=True), legends or {}, Columns()
    for name, column in kinds_apart(frame)[0].items():
        legend = legends.get(name, Legend())
        gaps = gap_texts(column, frame.get(f"{name}{KIND}"), legend)
        columns.append((_plain(column, legend), gaps, legend))
    try:
        if format in ("dta", "sav"):
            _statistical(columns, path, stata=format == "dta")
        else:
            {"csv": _csv, "parquet": _parquet, "xlsx": _xlsx}[format](columns, path)
    except (ValueError, IllegalCharacterError, PyreadstatError, ReadstatError) as error:
        problem = f"The table cannot be written as {format} ({str(error)[:200]})."
        raise InputError(f"{problem} Correct that, or choose another `format`.") from None


write_csv = write_table


def check_writable(columns: Iterable[str], format: Format) -> None:
    """Refuse, before any work is done, names that the format cannot hold."""
    with TemporaryDirectory() as folder:
        write_table(pd.DataFrame(dict.fromkeys(columns, (0,))), Path(folder, "trial"), format)


def _plain(column: pd.Series, legend: Legend) -> pd.Series:
    """Text, dates or numbers. Numbers that served as categories are numbers again."""
    if kind_of(column) == "categorical":
        column = column.astype("str")
        numbers = legend.numeric and column.dropna().str.fullmatch(NUMBER).all()
        column = column.astype(float) if numbers else column
    if legend.clock and kind_of(column) == "numeric":
        return column.map(lambda x: clock_text(x, legend.clock), na_action="ignore").astype("str")
    return column


def _typed(column: pd.Series) -> pd.Series:
    """Whole numbers as integers, and dates without a time as days."""
    known = column.dropna()
    if kind_of(column) == "date" and (known == known.dt.normalize()).all():
        return column.dt.date.astype(object).where(column.notna(), None)
    if kind_of(column) == "numeric" and ((known % 1 == 0) & (known.abs() < 2**63)).all():
        return column.astype("Int64")
    return column


def _csv(columns: Columns, path: str | Path) -> None:
    """UTF-8 with a header. Text that could start a formula gets a leading apostrophe."""
    cells = [_cells(column).fillna(escape(gaps.dropna())) for column, gaps, _ in columns]
    header = escape(pd.Series([str(column.name) for column, _, _ in columns])).tolist()
    frame = pd.DataFrame(dict(enumerate(cells)))
    frame.to_csv(path, header=header, index=False, lineterminator="\n", compression=None)


def _cells(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "iuf":  # Arrow writes 3 for 3.0, but 5.5e+10 for 55000000000
        texts = pd.Series(pa.array(column).cast(pa.large_string()), dtype="str")
        long = texts.str.contains(r"e\+[12]\d$").to_numpy()
        texts[long] = [np.format_float_positional(float(text), trim="-") for text in texts[long]]
        return texts
    codes, values = pd.factorize(column)
    return pd.Series(escape(pd.Series(values)).array.take(codes, allow_fill=True))


def _parquet(columns: Columns, path: str | Path) -> None:
    """No word fits among numbers or dates, so several kinds of gap get a column of their own."""
    frame = pd.DataFrame()
    for column, gaps, legend in columns:
        frame[column.name] = column.fillna(gaps) if column.dtype == "str" else _typed(column)
        if column.dtype != "str" and gaps[column.isna()].nunique(dropna=False) > 1:
            frame[f"{column.name}{KIND}"] = gaps
        if legend.label:
            frame.attrs.setdefault("labels", {})[column.name] = legend.label
    frame.to_parquet(path, index=False)


def _xlsx(columns: Columns, path: str | Path) -> None:
    cells = {c.name: _typed(c).astype(object).mask(c.isna(), gaps) for c, gaps, _ in columns}
    with Path(path).open("wb") as file, pd.ExcelWriter(file, "openpyxl") as book:
        pd.DataFrame(cells).to_excel(book, sheet_name="data", index=False)
        for row in book.sheets["data"]:
            for cell in (cell for cell in row if cell.data_type in ("f", "e")):
                cell.data_type = "s"  # text, which openpyxl took for a formula or an error


def _statistical(columns: Columns, path: str | Path, stata: bool) -> None:
    """A name that Stata or SPSS cannot hold gets underscores, and stays whole in the label."""
    cells: dict[str, pd.Series] = {}
    titles, labels, missing, shown = (dict[str, Any]() for _ in range(4))
    for column, gaps, legend in columns:
        name = re.sub(r"^(?=\d)" if stata else r"^(?=[\d_])", "v", re.sub(r"\W", "_", column.name))
        if (name := name[: 32 if stata else 64]) in cells:
            raise ValueError(f"two columns would be called {name!r}")
        titles[name] = legend.label or (column.name if name != column.name else None)
        column, labels[name] = _coded(column, legend)
        if kind_of(column) != "numeric":
            cells[name] = (
                column.fillna(gaps.fillna("")) if column.dtype == "str" else _typed(column)
            )
            continue
        if _typed(column).dtype == "Int64":
            width = max(8, len(f"{column.abs().max():.0f}") + 1)
            shown[name] = f"%{width}.0f" if stata else f"F{width}.0"
        codes = _missing_codes(sorted(gaps.dropna().unique()), column, legend, stata)
        labels[name] |= {c: word for word, c in codes.items() if word not in (f".{c}", str(c))}
        cells[name] = column.astype(object).mask(gaps.notna(), gaps.map(codes)).infer_objects()
        missing[name] = list(codes.values())
        if len(codes) > 3 and not stata:  # SPSS takes three codes, or a range
            missing[name] = [{"lo": min(codes.values()), "hi": max(codes.values())}]
    keys = {"missing_user_values" if stata else "missing_ranges": missing}
    keys |= {"variable_value_labels": labels, "variable_format": shown}
    keys = {key: {name: x for name, x in by_name.items() if x} for key, by_name in keys.items()}
    write: Any = partial(write_dta, version=14) if stata else write_sav  # 15 needs Stata/MP
    # A column of objects would be typed by its first 100 rows, and one of categories by them all.
    mixed = {name: "category" for name, column in cells.items() if column.dtype == object}
    write(pd.DataFrame(cells).astype(mixed), path, column_labels=titles, **keys)


def _coded(column: pd.Series, legend: Legend) -> tuple[pd.Series, dict[Any, str]]:
    """The column in its codes again, with the labels of those in use: the rest may be rare."""
    codes = {label: code for label, code in legend.codes.items() if not isinstance(code, str)}
    texts = set(column.dropna()) if column.dtype == "str" else set()
    plain = {text: float(text) for text in texts if re.fullmatch(NUMBER, text)}
    if texts & codes.keys() or (plain and legend.numeric):
        new = sorted(texts - codes.keys() - plain.keys())  # such as (withheld)
        last = max([*codes.values(), *plain.values()])
        codes |= {text: last + i for i, text in enumerate(new, 1)}
        column = column.map(plain | codes)
    if kind_of(column) != "numeric":
        return column, {}
    held = set(column.dropna())
    labels = {code if code % 1 else int(code): text for text, code in codes.items() if code in held}
    return column.astype(float), labels


def _missing_codes(
    words: list[str], column: pd.Series, legend: Legend, stata: bool
) -> dict[str, Any]:
    """A missing code for each way of writing a gap: the input's own, if the format has them all."""
    own = {word: str(legend.codes.get(word, word)).removesuffix(".0") for word in words}
    if stata:
        tags = {word: code.removeprefix(".") for word, code in own.items()}
        kept = all(re.fullmatch("[a-z]", tag) for tag in tags.values())
        return tags if kept else dict(zip(words, ascii_lowercase, strict=False))
    if len(words) <= 3 and all(re.fullmatch(r"-?\d+", code) for code in own.values()):
        return {word: int(code) for word, code in own.items()}
    return {word: int(min(0, column.min())) - i for i, word in enumerate(words, 1)}
