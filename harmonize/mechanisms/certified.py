"""Balanced cells: release one of a few rows, chosen so that it says little of the private label."""

from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np

from harmonize.common.metrics import counts_of
from harmonize.core.mechanism import Context, Dial, table_rng
from harmonize.core.rows import Array, Labels, Rows
from harmonize.data.tables.codec import Codec
from harmonize.data.tables.coders import CategoryCoder
from harmonize.mechanisms.cells import CellMechanism, pack
from harmonize.mechanisms.placement import Budget
from harmonize.mechanisms.posteriors import fit_posteriors

PEOPLE_PER_CELL = 120  # on average: small tables get fewer cells
MAX_PUBLISHED = 32  # combinations of published labels; rarer ones are pooled


@dataclass(repr=False, eq=False)
class Certified(CellMechanism, name="certified"):
    """Sends each row to one of at most `cells` cells, and releases the cell's average row.

    `budget` is how far the best attacker may rise above the floor, in accuracy and in balanced
    accuracy. The floor is what the published labels give away alone or, without `given_labels`,
    the majority rate. `variation` adds noise of that many times the spread within the cell.
    `focus` moves from the most faithful row, at 0, to the most useful, at 1.

    The budget is met under fitted posteriors. What holds without them is the certificate, which
    `harmonize.audit.certificate` computes from `assign`.
    """

    dial = Dial("budget", (0.022, 0.04, 0.052, 0.09, 0.103), {"given_labels": False, "focus": 0.8})

    budget: float = 0.012
    cells: int = 112
    given_labels: bool = True
    variation: float = 0.0
    utility_weight: float = 3.0
    others_weight: float = 0.6
    temperature: float = 0.02
    focus: float = 0.0

    def fit(self, X: Array, private: Array, utility: Array, context: Context) -> Self:
        own, rng = context.own, np.random.default_rng(context.seed)
        self._learn(X, Labels(private, utility), context, rng)
        published = self._learn_published(own, rng)
        count = min(max(own.people // PEOPLE_PER_CELL, self._fewest_cells(own)), self.cells)
        placement, cells, _ = self._place(own, published, count, rng)

        mass, sums, squares = (
            placement.people.sums(cells.coefficients, values)[0]
            for values in (np.ones((len(own), 1), np.float32), own.features, own.features**2)
        )
        self.rows_ = (sums / mass).astype(np.float32)
        self.spread_ = np.sqrt(np.maximum(squares / mass - (sums / mass) ** 2, 0)).astype("f4")
        if isinstance(own.codec, Codec) and not self.variation:
            self._keep_shares(own[own.one_each(rng)], own.codec)
        return self

    def transform(self, X: Array, persons: Array | None = None) -> Array:
        cells = self.assign(X, persons)
        if not self.variation:
            return self.rows_[cells]
        noise = table_rng(self.key_, X).standard_normal(X.shape, np.float32)
        return self.rows_[cells] + self.variation * self.spread_[cells] * noise

    def check_parameters(self) -> None:
        super().check_parameters()
        self._require("budget", 0 <= self.budget <= 0.5, "between 0 and 0.5")
        whole = isinstance(self.cells, Integral) and self.cells > 0
        self._require("cells", whole, "a whole number above 0")
        for key in ("variation", "others_weight"):
            self._require(key, 0 <= self.get_params()[key] < np.inf, "0 or more")

    def _learn_published(self, own: Rows, rng: np.random.Generator) -> Array:
        """Fit the other groups' utilities and P(d | x) on this group's rows. Returns each d."""
        labels = [held.utility for owner, held in own.labels.items() if owner != own.name]
        published = np.zeros(len(own), np.int64)
        if conditioned := self.given_labels and bool(own.labels):
            _, codes, counts = np.unique(
                own.published, axis=0, return_inverse=True, return_counts=True
            )
            ranks = np.argsort(-counts, kind="stable").argsort(kind="stable")
            labels.append(published := np.minimum(ranks, MAX_PUBLISHED - 1)[codes])
        rows = None if own.persons is None else own.one_each(rng)
        networks = fit_posteriors(own.features, labels, rows)
        self.published_ = networks.pop() if conditioned else np.zeros(0, np.float32)
        self.utilities_, self.utility_ends_ = pack([self.utilities_, *networks])
        return published

    def _keep_shares(self, people: Rows, codec: Codec) -> None:
        """A category has no average, and each cell's commonest would wipe out the rarer ones."""
        cells = self.assign(people.features, people.persons)
        for coder, span in zip(codec.coders, codec.slices.values(), strict=True):
            if coder.width and (isinstance(coder, CategoryCoder) or len(coder.levels) == 2):
                block = people.features[:, span]
                values = block.argmax(1) if coder.width > 1 else block[:, 0] > 0
                _, first, codes = np.unique(values, return_index=True, return_inverse=True)
                chosen = apportion(counts_of(cells, codes))
                self.rows_[: len(chosen), span] = block[first[chosen]]

    def _goal(self) -> Budget:
        return Budget(self.rates_, self._classes(), 1.0, self.budget, 0.1 * (1 - self.focus))

    def _weights(self) -> list[float]:
        return [self.utility_weight] + [self.others_weight] * (len(self.utility_ends_) - 1)


def apportion(counts: Array) -> Array:
    """One category for each cell, so that each keeps about its share of the people.

    From the rarest up, a category takes the free cells in which it is commonest.
    """
    sizes, (*rarer, commonest) = counts.sum(1), counts.sum(0).argsort(kind="stable")
    chosen = np.full(len(counts), commonest)
    for category in rarer:
        order = np.argsort(-counts[:, category] / sizes.clip(1), kind="stable")
        free = order[(chosen == commonest)[order] & (counts[order, category] > 0)]
        taken = np.abs(np.cumsum([0, *sizes[free]]) - counts[:, category].sum()).argmin()
        chosen[free[:taken]] = category
    return chosen
