"""An upper bound on every attacker of a release of cells. docs/certificate.md has the proof."""

from dataclasses import dataclass

import numpy as np

from harmonize.common.errors import InputError
from harmonize.common.metrics import Score, counts_of, interval, numbered
from harmonize.core.rows import Array

TELLING_ROWS = 20  # a cell with fewer labelled rows is too noisy to be named the most revealing


@dataclass(frozen=True)
class Certificate:
    """With probability `confidence`, no classifier of one released row exceeds either bound.

    The bounds are averages over people. `worst_cell_rate` is the share of the commonest private
    class in the most revealing cell, as seen on `worst_cell_rows` rows.
    """

    accuracy: float
    balanced_accuracy: float
    confidence: float
    rows: int
    cells: int
    covers_labels: bool
    worst_cell_rate: float
    worst_cell_rows: int

    @property
    def bound(self) -> Score:
        return Score(self.accuracy, self.balanced_accuracy)


@dataclass(frozen=True)
class CellRates:
    """Each class's rate in each cell, as (cells, classes) arrays. All the limits hold together."""

    rows: Array  # labelled, in each cell
    rate: Array  # NaN in a cell that has no labelled row
    low: Array
    high: Array


def certify(
    cells: Array,
    private: Array,
    published: Array | None = None,
    classes: int | None = None,
    confidence: float = 0.95,
) -> Certificate:
    """Bound the best attack from labelled rows, one a person, that played no part in the fit.

    With `published`, the bound covers an attacker who also reads those labels. Give `classes` if
    one may be missing from `private`.
    """
    if not 0 < confidence < 1:
        raise InputError(f"`confidence` must lie between 0 and 1, not {confidence}.")
    if len(cells) == 0 or len(cells) != len(private):
        raise InputError("A certificate needs reserved rows, each with a cell and a private class.")
    seen = np.column_stack([cells] if published is None else [cells, published])
    counts = counts_of(numbered(seen), private.astype(np.int64), classes or 0)
    n, delta = len(private), (1 - confidence) / 2

    _, accuracy = interval(counts.max(1).sum(), n, delta)

    sizes = counts.sum(0)
    present = sizes[sizes > 0]
    recall = (counts[:, sizes > 0] / present).max(1).sum() + (sizes == 0).sum()
    margin = np.sqrt(np.log(1 / delta) * (1 / present).sum() / 2)  # Hoeffding
    balanced = min(1.0, (recall + margin) / len(sizes))

    totals = counts.sum(1)
    rates = np.where(totals >= min(TELLING_ROWS, totals.max()), counts.max(1) / totals, 0)
    worst = rates.argmax()
    return Certificate(
        float(accuracy), float(balanced), confidence, n, len(np.unique(cells)),
        published is not None, float(rates[worst]), int(totals[worst]),
    )  # fmt: skip


def cell_rates(
    cells: Array, private: Array, every_cell: Array, classes: int, confidence: float | None
) -> CellRates:
    """Limits from a sample or, with no `confidence`, the rates of a file counted in full."""
    known = np.union1d(cells, every_cell)
    counts = np.zeros((len(known), classes), np.int64)
    np.add.at(counts, (np.searchsorted(known, cells), private), 1)
    rows = counts.sum(1, keepdims=True)
    rate = counts / np.where(rows > 0, rows, np.nan)
    if confidence is None:
        return CellRates(rows[:, 0], rate, rate, rate)
    limits = 2 * len(known) * (1 if classes == 2 else classes)  # two classes mirror each other
    return CellRates(rows[:, 0], rate, *interval(counts, rows, (1 - confidence) / limits))


def allowed(limits: Array) -> Score:
    """The most that any attacker can score if every view keeps within `limits`.

    They have a row for each class: its base rate, and its least and greatest rate in a view. For
    any t the greatest of some rates is at most t plus what each has above t, and that is largest
    on average when every view lies at a limit.
    """

    def most(base: Array, low: Array, high: Array) -> float:
        up = (base - low) / np.maximum(high - low, 1e-12)  # the share of views at the upper limit
        t = np.concatenate([low, high])[:, None]
        above = up * (high - t).clip(0) + (1 - up) * (low - t).clip(0)
        return float((t[:, 0] + above.sum(1)).min())

    limits = limits[limits[:, 0] > 0].astype(float)
    return Score(most(*limits.T), most(*(limits / limits[:, :1]).T) / len(limits))
