"""Tell the header from the titles above it and the data below it."""

import re
from collections import Counter
from itertools import chain

import numpy as np

from harmonize.data.tables.columns import GAPS, NUMBER_GAPS
from harmonize.data.tables.grid import Grid, commonest
from harmonize.data.tables.options import ReadOptions
from harmonize.data.tables.spelling import fold_value
from harmonize.errors import InputError

SAMPLE_ROWS = 300
HEAD_ROWS = 20  # how far below the titles a header is looked for
FIGURE = re.compile(r"[-+(]?[$€£¥]? ?[-+]?[.,]?\d[\d\s.,:/'+tze-]*[%$€£¥)]?")
RULE = re.compile(r"[-=]+")


def is_figure(cell: str) -> bool:
    """Whether a folded cell is, at a glance, a number or a date."""
    return FIGURE.fullmatch(cell) is not None


def find_header(grid: Grid, rows: np.ndarray, options: ReadOptions) -> tuple[int | None, int]:
    """The position of the header, if there is one, and of the first row of data."""
    header: int | None
    if options.header_row:
        header = _position(grid, rows, options.header_row, "header_row")
        start = header + 1
    else:
        header, start = _guess(grid, rows[:SAMPLE_ROWS], options)
    if options.data_row:
        start = _position(grid, rows, options.data_row, "data_row")
        if header is not None and header >= start:
            raise InputError(
                f"`data_row` is not below the header on {grid.where(header)}. Set `header_row`."
            )
    return header, start


def _position(grid: Grid, rows: np.ndarray, line: int, key: str) -> int:
    found = rows[grid.lines[rows] == line]
    if not len(found):
        raise InputError(f"`{key}` is {line}, but that {grid.lines.name} is empty.")
    return int(found[0])


def _guess(grid: Grid, rows: np.ndarray, options: ReadOptions) -> tuple[int | None, int]:
    sample = [[fold_value(cell) for cell in grid.row(row)] for row in rows]
    profile = _Profile(sample, {fold_value(marker) for marker in chain(*options.gaps.values())})
    widths, filled = grid.widths[rows], grid.filled[rows]
    width, full = commonest(widths), commonest(filled)

    def is_title(i: int) -> bool:
        if widths[i] < width:
            return sample[i][0].startswith("#") or filled[i] <= max(1, width // 2)
        return filled[i] <= max(1, full // 3) < full and not profile.votes(sample[i])[1]

    first = next((i for i in range(len(rows)) if not is_title(i)), 0)
    given = [fold_value(name) for name in options.columns or []]
    if options.header_row == 0:
        return None, int(rows[first])

    def leads(row: list[str]) -> bool:
        """The first row gets the benefit of the doubt, unless `columns` already gives names."""
        return row == given or (profile.has_words(row) if given else profile.may_be_names(row))

    heads: list[int] = []  # names, but also wordy titles, groups of columns, units and rules
    for i, row in enumerate(sample[first : first + HEAD_ROWS], first):
        is_rule = i - 1 in heads and all(map(RULE.fullmatch, filter(None, row)))
        if (i == first and leads(row)) or profile.is_names(row) or is_rule:
            heads.append(i)
        elif filled[i] > full / 2:
            break
    if not heads:
        return None, int(rows[first])

    def richness(i: int) -> tuple[int, int]:
        return len(set(sample[i]) - {""}), sum(map(str.isalpha, "".join(sample[i])))

    return int(rows[max(heads, key=richness)]), int(rows[heads[-1]]) + 1


class _Profile:
    """What the columns of a sample hold, to tell a row of names from a row of data."""

    def __init__(self, sample: list[list[str]], missing: set[str]) -> None:
        self.gaps = GAPS | NUMBER_GAPS | missing
        self.figures: set[int] = set()
        self.categories: dict[int, Counter[str]] = {}
        body = sample[min(len(sample) // 2, HEAD_ROWS) :]
        distinct = set(map(tuple, sample))  # or a repeated header would vouch for itself
        for j in range(max(map(len, body))):
            cells = [row[j] for row in body if j < len(row) and row[j] not in self.gaps]
            if sum(map(is_figure, cells)) > len(cells) / 2:
                self.figures.add(j)
            elif cells and len(set(cells)) <= len(cells) / 2:
                self.categories[j] = Counter(row[j] for row in distinct if j < len(row))

    def _fits_figures(self, row: list[str]) -> list[bool]:
        return [is_figure(c) for j, c in enumerate(row) if j in self.figures and c not in self.gaps]

    def votes(self, row: list[str]) -> tuple[int, int]:
        """How many cells look like names, and how many like data."""
        fits = self._fits_figures(row) + [
            seen[row[j]] > 1
            for j, seen in self.categories.items()
            if j < len(row) and row[j] not in self.gaps
        ]
        return fits.count(False), fits.count(True)

    def has_words(self, row: list[str]) -> bool:
        """Whether the row has words in columns of figures, and looks like names on the whole."""
        names, data = self.votes(row)
        return not all(self._fits_figures(row)) and names >= data

    def is_names(self, row: list[str]) -> bool:
        """Beyond doubt: a row of data with one stray word does not pass."""
        names, data = self.votes(row)
        return self.has_words(row) and names > 1 and not data

    def may_be_names(self, row: list[str]) -> bool:
        names, data = self.votes(row)
        figures = [cell for cell in row if is_figure(cell)]
        if len(row) > 3 and row == [str(j) for j in range(len(row))]:  # unnamed columns, by pandas
            return True
        years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in figures)
        if len(figures) > 1 and years and figures == sorted(set(figures)):
            data -= len(figures)
            return names >= data
        return self.has_words(row) or (not figures and names >= data)
