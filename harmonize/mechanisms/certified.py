"""Balanced cells: release one of a few rows, chosen so that it says little of the private label."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from sklearn.cluster import kmeans_plusplus

from harmonize.errors import InputError
from harmonize.mechanisms import balance
from harmonize.mechanisms.balance import Cells, Population
from harmonize.mechanisms.base import Context, Mechanism, key_of, row_uniforms, table_rng
from harmonize.nn.classifiers import fit_classifiers, probabilities
from harmonize.rows import Array, Rows

MIN_PEOPLE = 20  # in any cell
PEOPLE_PER_CELL = 120  # on average, at the least: small tables get fewer cells
MAX_PUBLISHED = 32  # combinations of published labels; rarer ones are pooled
SHAPING_ROWS, SOLVING_ROWS = 20_000, 64_000
SHAPING_TURNS, SOLVING_TURNS = 13, 10
SLACK = 0.001  # by which the expected leak may exceed the budget
STIFFNESS = (0.05, 5000.0)


@dataclass(repr=False, eq=False)
class Certified(Mechanism, name="certified"):
    """Sends each row to one of at most `cells` cells, and releases the cell's average row.

    `budget` is how far the best attacker may rise above the floor, in accuracy and in balanced
    accuracy. The floor is what the published labels give away alone or, without `given_labels`,
    the majority rate. `variation` adds noise of that many times the spread within the cell.

    The budget is met under fitted posteriors. What holds without them is the certificate, which
    `harmonize.audit.certificate` computes from `assign`.
    """

    budget: float = 0.012
    cells: int = 112
    given_labels: bool = True
    variation: float = 0.0
    utility_weight: float = 3.0
    others_weight: float = 0.6
    temperature: float = 0.02

    def fit(self, X: Array, private: Array, utility: Array, context: Context) -> Self:
        self._check(context.own)
        rng = np.random.default_rng(context.seed)
        self.key_ = key_of(context)
        self._fit_posteriors(X, private, utility, context)

        pool = np.concatenate([X, context.own.features], dtype=np.float32)
        pool = pool[rng.permutation(len(pool))[:SOLVING_ROWS]]
        self.variance_ = np.array([max(float(pool.var(0).sum()), 1e-6)])
        parts = self._describe(pool)
        people = Population.of(*parts)
        self.rates_ = people.rates

        sample = Population.of(*(part[:SHAPING_ROWS] for part in parts))
        cells, stiffness = self._shape(sample, context.own, rng)
        converged = self._solve(cells, people, stiffness, context.own)

        design = balance.design_of(people.points, people.tilts)
        values = np.hstack([np.ones((len(pool), 1), np.float32), pool, pool**2])
        sums, _ = balance.cell_sums(design, self.coefficients_, values)
        means, squares = np.split(sums[:, 1:] / sums[:, :1], 2, axis=1)
        self.rows_ = means.astype(np.float32)
        self.spread_ = np.sqrt(np.maximum(squares - means**2, 0)).astype(np.float32)
        self.warnings_ = self._review(X, utility, context.own, converged)
        return self

    def assign(self, X: Array, persons: Array | None = None) -> Array:
        """Each row's cell. Asking again gives the same answer, so asking again teaches nothing."""
        draws = row_uniforms(self.key_, X, persons)
        cells = np.zeros(len(X), np.int64)
        for start in range(0, len(X), 8192):
            rows = slice(start, start + 8192)
            points, published, private = self._describe(X[rows].astype("f4").astype("f8"))
            design = balance.design_of(points, balance.tilts(published, private, self.rates_))
            shares, _ = balance.choices(design, self.coefficients_)
            cells[rows] = (shares.cumsum(1)[:, :-1] <= draws[rows, None]).sum(1)
        return cells

    def transform(self, X: Array, persons: Array | None = None) -> Array:
        cells = self.assign(X, persons)
        if not self.variation:
            return self.rows_[cells]
        noise = table_rng(self.key_, X).standard_normal(X.shape, np.float32)
        return self.rows_[cells] + self.variation * self.spread_[cells] * noise

    def _fit_posteriors(self, X: Array, private: Array, utility: Array, context: Context) -> None:
        """η and the utility from the others' rows; their labels from this group's rows."""
        own = context.own
        tasks = [(X, private), (X, utility)]
        tasks += [(own.features, held.utility) for held in own.labels.values()]
        if conditioned := self.given_labels and bool(own.labels):
            _, codes, counts = np.unique(
                own.published, axis=0, return_inverse=True, return_counts=True
            )
            ranks = np.argsort(np.argsort(-counts, kind="stable"))
            tasks.append((own.features, np.minimum(ranks, MAX_PUBLISHED - 1)[codes]))
        features, labels = zip(*tasks, strict=True)
        self.private_, *networks = fit_classifiers(features, labels, context.seed)
        self.published_ = networks.pop() if conditioned else np.zeros(0, np.float32)
        self.utilities_ = np.concatenate(networks)
        self.utility_ends_ = np.cumsum([len(network) for network in networks])

    def _utilities(self, X: Array) -> list[tuple[float, Array]]:
        """The weight and posterior of this group's utility label, then of each other group's."""
        networks = np.split(self.utilities_, self.utility_ends_[:-1])
        weights = [self.utility_weight] + [self.others_weight] * (len(networks) - 1)
        return [(w, probabilities(net, X)) for w, net in zip(weights, networks, strict=True)]

    def _describe(self, X: Array) -> tuple[Array, Array, Array]:
        """Each row's point, P(d | x) and η(x). A wrong utility label costs its weight."""
        blocks = [X / float(self.variance_[0]) ** 0.5]
        blocks += [(weight / 2) ** 0.5 * shares for weight, shares in self._utilities(X)]
        ignored = np.ones((len(X), 1), X.dtype)
        published = probabilities(self.published_, X) if self.published_.size else ignored
        return np.hstack(blocks), published, probabilities(self.private_, X)

    def _decide(self, centres: Array, columns: int) -> Array:
        """Give each centre one class of each utility label, so that distance counts errors."""
        utilities = self._utilities(np.zeros((1, columns), np.float32))
        edges = np.cumsum([columns] + [shares.shape[1] for _, shares in utilities])
        for (weight, _), (start, end) in zip(utilities, pairwise(edges), strict=True):
            chosen = centres[:, start:end].argmax(1)
            centres[:, start:end] = (weight / 2) ** 0.5 * np.eye(end - start)[chosen]
        return centres

    def _shape(
        self, people: Population, own: Rows, rng: np.random.Generator
    ) -> tuple[Cells, float]:
        """Alternate k-means steps with balancing, while the stiffness closes in on the budget."""
        columns, size = own.features.shape[1], _people(own)
        count = min(max(2, size // PEOPLE_PER_CELL), self.cells)
        start, _ = kmeans_plusplus(people.points, count, random_state=int(rng.integers(2**31)))
        cells = Cells(self._decide(start, columns), people.tilts.shape[1], self.temperature)
        stiffness = 1.0
        for turn in range(SHAPING_TURNS):
            solved = cells.balance(people, stiffness, iterations=30, tolerance=5 * SLACK)
            means, joint = cells.contents(people)
            cells.centres = self._decide(means, columns)
            if turn < SHAPING_TURNS - 3:
                cells.revive(joint.sum((1, 2)) * size, 1.6 * MIN_PEOPLE, rng)
            if solved:  # otherwise the leak says nothing about the stiffness
                stiffness = self._adjust(stiffness, balance.gain(joint), power=0.4)
        return cells, stiffness

    def _solve(self, cells: Cells, people: Population, stiffness: float, own: Rows) -> bool:
        """With the centres fixed, meet the budget and merge small cells. Say if that worked."""
        turn = 0
        while True:
            turn += 1
            solved = cells.balance(people, stiffness, iterations=80, tolerance=SLACK)
            leak = balance.gain(cells.contents(people)[1])
            self.coefficients_, self.expected_leak_ = cells.coefficients, np.array([leak])
            within = leak <= self.budget + SLACK
            unspent = leak < 0.7 * self.budget and stiffness > STIFFNESS[0] and turn < 4
            if solved and (unspent or not within) and turn < SOLVING_TURNS:
                stiffness = self._adjust(stiffness, leak, power=0.6)
            elif (sizes := self._sizes(own)).min() < MIN_PEOPLE:
                small = np.argsort(sizes)[: min((sizes < MIN_PEOPLE).sum(), len(sizes) // 2)]
                cells.keep(np.delete(np.arange(len(sizes)), small))
            elif solved or turn >= SOLVING_TURNS:
                return solved and within

    def _adjust(self, stiffness: float, leak: float, power: float) -> float:
        ratio = (leak + SLACK / 4) / (0.9 * self.budget + SLACK / 2)
        return float(np.clip(stiffness * np.clip(ratio**power, 0.5, 3), *STIFFNESS))

    def _sizes(self, own: Rows) -> Array:
        """How many of the group's people each cell holds."""
        cells = self.assign(own.features, own.persons)
        if own.persons is not None:
            cells = np.unique(np.column_stack([cells, own.persons]), axis=0)[:, 0]
        return np.bincount(cells, minlength=self.coefficients_.shape[1])

    def _review(self, X: Array, utility: Array, own: Rows, converged: bool) -> list[str]:
        """What the user must be told about this fit."""
        warnings = []
        if not converged:
            warnings.append(
                f"The solver did not converge: it expects a leak of {self.expected_leak_[0]:.3f} "
                f"for a budget of {self.budget:g}. Use fewer `cells`, or a larger `budget`."
            )
        rows = own.features if own.persons is None else np.column_stack([own.features, own.persons])
        twins = np.unique(rows[:SHAPING_ROWS], axis=0, return_counts=True)[1]
        if (share := twins[twins >= MIN_PEOPLE].sum() / twins.sum()) > 0.1:
            warnings.append(
                f"{share:.0%} of the rows are identical to many others. Such rows share a cell, "
                "which can break the budget. Name a `person` column to let them part."
            )
        X, utility = X[:SHAPING_ROWS], utility[:SHAPING_ROWS]
        counts = np.zeros((len(self.rows_), utility.max() + 1))
        np.add.at(counts, (self.assign(X), utility), 1)
        chance, after = counts.sum(0).max() / len(X), counts.max(1).sum() / len(X)
        before = float((self._utilities(X)[0][1].argmax(1) == utility).mean())
        if before - chance > 0.02 and after - chance < (before - chance) / 2:
            warnings.append(
                f"A budget of {self.budget:g} costs most of the utility: about {after:.2f} is left "
                f"of {before:.2f}, where guessing gives {chance:.2f}. The two labels are too "
                "closely tied to keep one and hide the other."
            )
        return warnings

    def _check(self, own: Rows) -> None:
        if not 0 <= self.budget <= 0.5:
            raise InputError(f"`budget` must lie between 0 and 0.5, not {self.budget}.")
        for key in ("cells", "temperature"):
            if not getattr(self, key) > 0:
                raise InputError(f"`{key}` of {self.name} must be above 0.")
        for key in ("variation", "utility_weight", "others_weight"):
            if not getattr(self, key) >= 0:
                raise InputError(f"`{key}` of {self.name} must be 0 or more.")
        if (people := _people(own)) < MIN_PEOPLE:
            raise InputError(f"Group {own.name!r} has {people} people; a cell needs {MIN_PEOPLE}.")


def _people(group: Rows) -> int:
    return len(group.features if group.persons is None else np.unique(group.persons))
