"""Find the table in a grid: its header, its rows, and the titles and footers around it."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from harmonize.data.tables.columns import GAPS, NUMBER_GAPS
from harmonize.data.tables.grid import Grid
from harmonize.data.tables.options import ReadOptions
from harmonize.data.tables.spelling import fold_value, listing
from harmonize.errors import InputError

SAMPLE_ROWS = 300
FIGURE = re.compile(r"[-+−(]?[$€£¥]? ?[-+−]?[.,]?\d[\d\s.,:/'’+TZeE-]*[%$€£¥)]?")  # number or date
TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?")


@dataclass(frozen=True)
class Layout:
    names: list[str]  # empty where a column has no name
    rows: np.ndarray  # positions of the data rows in the grid


def find_layout(grid: Grid, options: ReadOptions, notes: list[str]) -> Layout:
    rows = np.flatnonzero(grid.filled)
    if not len(rows):
        raise InputError("the file is empty. Export the table again.")
    header, start = _find_header(grid, rows, options)
    above = [row for row in rows[rows < start] if row != header]
    _skipped(grid, above, "above the data (a title or a second header; see `header_row`)", notes)
    rows = rows[rows >= start]
    if header is not None:
        rows = _without_repeats(grid, rows, header, notes)
    rows = _without_footer(grid, rows, options.footer_rows, notes)
    if not len(rows):
        raise InputError("has no rows of data. Export the table again, or set `header_row`.")
    blank = np.flatnonzero(grid.filled[rows[0] : rows[-1]] == 0) + rows[0]
    _skipped(grid, list(blank), "as blank", notes)

    width = _width(grid, rows, header)
    _check_widths(grid, rows, width)
    if options.columns is not None:
        if len(options.columns) != width:
            raise InputError(f"has {width} columns, but `columns` names {len(options.columns)}.")
        return Layout(list(options.columns), rows)
    if header is None:
        notes.append(
            f"No header, so the columns are called column_1 to column_{width}. "
            "`columns` names them; `header_row` points at a header."
        )
        return Layout([f"column_{i + 1}" for i in range(width)], rows)
    return Layout((grid.row(header) + [""] * width)[:width], rows)


def _skipped(grid: Grid, rows: list[int], why: str, notes: list[str]) -> None:
    if rows:
        notes.append(
            f"Skipped {grid.unit}{'s' * (len(rows) > 1)} {listing(grid.lines[rows])} {why}."
        )


def _mode(values: np.ndarray) -> int:
    """The commonest value; the largest of them on a tie."""
    counts = np.bincount(values)
    return int(np.flatnonzero(counts == counts.max())[-1])


def _find_header(grid: Grid, rows: np.ndarray, options: ReadOptions) -> tuple[int | None, int]:
    """The position of the header, if there is one, and of the first row of data."""
    if options.header_row:
        at = rows[grid.lines[rows] == options.header_row]
        if not len(at):
            raise InputError(
                f"`header_row` is {options.header_row}, but that {grid.unit} is empty."
            )
        return int(at[0]), int(at[0]) + 1

    rows = rows[:SAMPLE_ROWS]
    sample = [[fold_value(cell) for cell in grid.row(row)] for row in rows]
    profile = _Profile(sample, {fold_value(marker) for marker in options.missing})
    width, filled = _mode(grid.widths[rows]), _mode(grid.filled[rows])

    def is_title(i: int) -> bool:
        cells, row = sample[i], rows[i]
        if width == 1:
            return False
        if grid.widths[row] < width and grid.unit == "line":
            return cells[0].startswith("#") or grid.filled[row] <= max(1, width // 2)
        return grid.filled[row] <= max(1, filled // 3) < filled and not profile.votes(cells)[1]

    first = next((i for i in range(len(rows)) if not is_title(i)), 0)
    if options.header_row == 0:
        return None, int(rows[first])
    # A wordy title may pass for a row. The header is then the fuller row of names below it.
    heads = []
    for i in range(first, min(first + 20, len(rows))):
        if profile.is_names(sample[i]) or (i == first and profile.may_be_names(sample[i])):
            heads.append(i)
        elif not (heads and is_title(i) and profile.is_names(sample[min(i + 1, len(rows) - 1)])):
            break
    named = [fold_value(name) for name in options.columns or []]
    if named and heads and not profile.is_names(sample[heads[-1]]) and sample[first] != named:
        heads = []  # the user gave names, and nothing shows that the file has its own
    if not heads:
        return None, int(rows[first])
    best = max(heads, key=lambda i: (len(set(sample[i]) - {""}), i))
    return int(rows[best]), int(rows[heads[-1]]) + 1


class _Profile:
    """What the columns of a sample hold, to tell a row of names from a row of data."""

    def __init__(self, sample: list[list[str]], missing: set[str]) -> None:
        self.gaps = GAPS | NUMBER_GAPS | missing
        self.figures: set[int] = set()
        self.categories: dict[int, Counter[str]] = {}
        body = sample[min(len(sample) // 2, 20) :]
        for j in range(max(map(len, body))):
            cells = [row[j] for row in body if j < len(row) and row[j] not in self.gaps]
            if sum(map(_is_figure, cells)) > len(cells) / 2:
                self.figures.add(j)
            elif len(set(cells)) <= len(cells) / 2:
                self.categories[j] = Counter(row[j] for row in sample if j < len(row))

    def votes(self, row: list[str]) -> tuple[int, int]:
        """How many cells look like names, and how many like data."""
        cells = {j: cell for j, cell in enumerate(row) if cell not in self.gaps}
        fits = [_is_figure(cell) for j, cell in cells.items() if j in self.figures]
        fits += [seen[cells[j]] > 1 for j, seen in self.categories.items() if j in cells]
        return fits.count(False), fits.count(True)

    def is_names(self, row: list[str]) -> bool:
        """Whether every column of figures has a word here."""
        cells = [c for j, c in enumerate(row) if j in self.figures and c not in self.gaps]
        names, data = self.votes(row)
        return bool(cells) and not any(map(_is_figure, cells)) and names > data

    def may_be_names(self, row: list[str]) -> bool:
        """The benefit of the doubt, which only the first row gets."""
        names, data = self.votes(row)
        figures = [cell for cell in row if _is_figure(cell)]
        years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in figures)
        if len(figures) > 1 and years and figures == sorted(set(figures)):
            return names >= data - len(figures)
        if len(row) > 3 and row == [str(j) for j in range(len(row))]:
            return True
        words = any(
            j in self.figures and c not in self.gaps and not _is_figure(c)
            for j, c in enumerate(row)
        )
        return names >= data and (words or not figures)


def _is_figure(cell: str) -> bool:
    return FIGURE.fullmatch(cell.upper()) is not None


def _without_repeats(grid: Grid, rows: np.ndarray, header: int, notes: list[str]) -> np.ndarray:
    """Files that were pasted together repeat their header."""
    same = rows
    for position, name in enumerate(grid.row(header)):
        same = same[pc.equal(grid.column(position, same), name).to_numpy(zero_copy_only=False)]
    _skipped(grid, list(same), "as a repeat of the header", notes)
    return rows[~np.isin(rows, same)]


def _without_footer(
    grid: Grid, rows: np.ndarray, count: int | None, notes: list[str]
) -> np.ndarray:
    end = max(len(rows) - count, 0) if count is not None else _find_footer(grid, rows)
    _skipped(
        grid, list(rows[end:]), "below the data (a total or a remark; see `footer_rows`)", notes
    )
    return rows[:end]


def _find_footer(grid: Grid, rows: np.ndarray) -> int:
    """Remarks must stand out from the table, or a cut-off last row would pass for one."""
    end = len(rows)
    if end < 2 or _mode(grid.filled[rows]) < 2:
        return end

    def first_cell(i: int) -> str:
        return fold_value(next(filter(None, grid.row(rows[i]))))

    for i in range(end - 1, max(end - 20, 0), -1):
        if grid.filled[rows[i]] > max(1, _mode(grid.filled[rows]) // 3) or _is_figure(
            first_cell(i)
        ):
            break
        if rows[i] - rows[i - 1] > 1 or re.match(
            r"#|\*|(source|notes?):|\(\d+ rows", first_cell(i)
        ):
            end = i
    totals = [i for i in range(max(end - 50, 1), end) if TOTAL.fullmatch(first_cell(i))]
    return end - 1 if totals == [end - 1] else end


def _width(grid: Grid, rows: np.ndarray, header: int | None) -> int:
    """The number of columns. Separators that trail the header or the rows add none."""
    if grid.unit == "row":
        return int(max(grid.used[rows].max(), 0 if header is None else grid.used[header]))
    usual = min(_mode(grid.widths[rows]), int(grid.used[rows].max()))
    if header is None:
        return usual
    return int(max(grid.used[header], min(grid.widths[header], usual)))


def _check_widths(grid: Grid, rows: np.ndarray, width: int) -> None:
    ragged = grid.used[rows] > width
    if grid.unit == "line":  # a sheet does not store the empty cells that end a row
        ragged |= grid.widths[rows] < width
    if ragged.any():
        row = rows[ragged][0]
        fix = "Correct it (a value that holds the separator needs quotes), or set `separator` or `header_row`."
        if row == rows[-1] and grid.widths[row] < width:
            fix = "The file may be cut off; if this is a footer, set `footer_rows`."
        raise InputError(
            f"{grid.where(row)} has {grid.widths[row]} cells where {width} are expected. {fix}"
        )
