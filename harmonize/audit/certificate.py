"""An upper bound on every attacker of a release of cells. docs/certificate.md has the proof."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import beta

from harmonize.audit.metrics import counts_of
from harmonize.errors import InputError
from harmonize.rows import Array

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
    covers_labels: bool
    worst_cell_rate: float
    worst_cell_rows: int

    def __str__(self) -> str:
        scope = (
            "the features and the published labels"
            if self.covers_labels
            else "the features alone; the published file is not certified"
        )
        return (
            f"At {self.confidence:.0%} confidence, accuracy is at most {self.accuracy:.3f} and "
            f"balanced accuracy at most {self.balanced_accuracy:.3f}. This covers {scope}."
        )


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
    views = np.unique(seen, axis=0, return_inverse=True)[1]
    counts = counts_of(views, private.astype(np.int64), classes or 0)
    n, delta = len(private), (1 - confidence) / 2

    hits = counts.max(1).sum()
    accuracy = 1.0 if hits == n else beta.isf(delta, hits + 1, n - hits)  # Clopper–Pearson

    sizes = counts.sum(0)
    present = sizes[sizes > 0]
    recall = (counts[:, sizes > 0] / present).max(1).sum() + (sizes == 0).sum()
    margin = np.sqrt(np.log(1 / delta) * (1 / present).sum() / 2)  # Hoeffding
    balanced = min(1.0, (recall + margin) / len(sizes))

    totals = counts.sum(1)
    rates = np.where(totals >= min(TELLING_ROWS, totals.max()), counts.max(1) / totals, 0)
    worst = rates.argmax()
    return Certificate(
        float(accuracy), float(balanced), confidence, n, published is not None,
        float(rates[worst]), int(totals[worst]),
    )  # fmt: skip
