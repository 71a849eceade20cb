"""Tell the header from the titles above it and the data below it."""

import re
from collections import Counter
from itertools import chain

import numpy as np

from harmonize.data.tables.columns import GAPS, NUMBER_GAPS
from harmonize.data.tables.grid import Grid, commonest
from harmonize.data.tables.options import ReadOptions
from harmonize.data.tables.spelling import fold_value

HEAD_ROWS = 20  # how far below the titles a header is looked for
FIGURE = re.compile(r"[-+(]?[$€£¥]? ?[-+]?[.,]?\d[\d\s.,:/'+tze-]*[%$€£¥)]?")  # a number or a date


def guess_header(grid: Grid, rows: np.ndarray, options: ReadOptions) -> tuple[int | None, int]:
    """The position of the header, if there is one, and of the first row of data."""
    sample = [[fold_value(cell) for cell in grid.row(row)] for row in rows]
    gaps = GAPS | NUMBER_GAPS | set(map(fold_value, chain(*options.gaps.values())))
    names, data, wordy = _votes(sample, gaps)
    widths, filled = grid.widths[rows], grid.filled[rows]
    width, full = commonest(widths), commonest(filled)
    remark = np.array([row[0].startswith("#") for row in sample]) | (filled <= max(1, width // 2))
    sparse = (filled <= max(1, full // 3)) & (full > 1) & (data == 0)
    first = int(np.argmin(np.where(widths < width, remark, sparse)))  # what is no title
    is_head = wordy & (names > 1) & (data == 0)  # a row of data with one stray word does not pass
    # The first row gets the benefit of the doubt, unless `columns` already gives names.
    if options.columns:
        is_head[first] = wordy[first] or sample[first] == list(map(fold_value, options.columns))
    else:
        is_head[first] = wordy[first] or _may_be_names(sample[first], names[first] - data[first])
    heads: list[int] = []  # names, but also wordy titles, groups of columns, units and rules
    for i, row in enumerate(sample[first : first + HEAD_ROWS], first):
        if is_head[i] or (i - 1 in heads and not "".join(row).strip("-=")):
            heads.append(i)
        elif filled[i] > full / 2:
            break
    if not heads or options.header_row == 0:
        return None, int(rows[first])
    richness = {
        i: (len({*sample[i], ""}), sum(map(str.isalpha, "".join(sample[i])))) for i in heads
    }
    return int(rows[max(heads, key=richness.__getitem__)]), int(rows[heads[-1]]) + 1


def _votes(sample: list[list[str]], gaps: set[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row: how many cells are unlike their column, how many are like it, and whether
    the unlike ones prevail and include a word in a column of figures."""
    names, data, words = np.zeros((3, len(sample)), dtype=int)
    distinct = set(map(tuple, sample))  # or a repeated header would vouch for itself
    for j in range(max(map(len, sample))):
        cells = {i: row[j] for i, row in enumerate(sample) if j < len(row) and row[j] not in gaps}
        body = [cell for i, cell in cells.items() if i >= min(len(sample) // 2, HEAD_ROWS)]
        figures = sum(bool(FIGURE.fullmatch(cell)) for cell in body) > len(body) / 2
        if figures or (body and len(set(body)) <= len(body) / 2):
            seen = Counter(row[j] for row in distinct if j < len(row))
            for i, cell in cells.items():
                fits = FIGURE.fullmatch(cell) if figures else seen[cell] > 1
                (data if fits else names)[i] += 1
                words[i] += figures and not fits
    return names, data, (words > 0) & (names >= data)


def _may_be_names(row: list[str], lead: int) -> bool:
    """Words, rising years, or pandas' 0, 1, 2, ... `lead` is the votes for names less for data."""
    figures = list(filter(FIGURE.fullmatch, row))
    years = sorted({cell for cell in figures if re.fullmatch(r"(19|20)\d\d", cell)})
    counting = len(row) > 3 and row == [str(j) for j in range(len(row))]
    return counting or (len(figures) != 1 and figures == years and lead + len(years) >= 0)
