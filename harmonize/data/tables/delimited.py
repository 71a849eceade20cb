"""Delimited text to a grid."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from harmonize.data.tables.grid import Grid
from harmonize.data.tables.limits import check_limit
from harmonize.data.tables.options import ReadOptions
from harmonize.errors import InputError

SEPARATORS = "\t;|,"  # on a tie the first wins: commas turn up inside values most often
SAMPLE_CHARACTERS = 1_000_000


def read_delimited(data: bytes, options: ReadOptions, notes: list[str]) -> tuple[Grid, str]:
    """The grid, and the separator that cut it."""
    text = _decode(data, options.encoding, notes)
    text = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a").removesuffix("\n")
    check_limit("rows", text.count("\n"))
    declared = re.match(r'"?sep=([^"\n])"?\n', text, re.IGNORECASE)  # Excel's hint
    separator = options.separator or (declared[1] if declared else _find_separator(text))
    check_limit("cells", text.count(separator))
    if '"' in text or separator == " ":
        return Grid.collect(_records(text, separator)), separator
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
    return Grid(pc.split_pattern(lines, separator), np.arange(1, len(lines) + 1)), separator


def _decode(data: bytes, encoding: str | None, notes: list[str]) -> str:
    wide = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else None
    for candidate in [encoding or wide] if encoding or wide else ["utf-8", "cp1252"]:
        try:
            text = data.decode(candidate or "utf-8")
        except UnicodeError:
            continue
        if "\0" in text:
            break
        if candidate == "cp1252" and not encoding:
            notes.append("Not UTF-8, so read as Windows-1252; `encoding` chooses another.")
        return text.removeprefix("\ufeff")
    raise InputError(
        f"this is not {encoding or 'UTF-8, UTF-16 or Windows-1252'} text, or it is damaged. "
        'Save it as UTF-8 CSV, or set `encoding`, such as "utf-16-le" or "cp1250".'
    )


def _find_separator(text: str) -> str:
    """The separator that cuts the most of the first rows into equally many cells."""
    sample = text[:SAMPLE_CHARACTERS]

    def agreement(separator: str) -> int:
        widths: Counter[int] = Counter()
        try:
            for _, row in islice(_records(sample, separator), 200):
                widths[len(row)] += len(row) > 1
        except InputError:
            pass  # judge it by the rows before the quotes went wrong
        return max(widths.values(), default=0)

    best = max(SEPARATORS, key=agreement)
    return best if agreement(best) else max(",;\t|", key=sample.count)


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    if '" ' in text and separator != " ":  # a stray space after a closing quote
        text = re.sub(f'" +(?={re.escape(separator)}|$)', '"', text, flags=re.MULTILINE)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"line {line} has a quote that is not closed properly, or an overlong cell ({error}). "
            "Check whether the file was cut off; correct the line, or set `separator`."
        ) from None
