"""What `certified` and `lookalike` share: every row goes to one of a few cells."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from harmonize.common.classifiers import probabilities
from harmonize.common.errors import InputError
from harmonize.common.threads import each
from harmonize.core.mechanism import Context, FitArguments, Mechanism, key_of, row_uniforms
from harmonize.core.rows import Array, Labels, Rows, join
from harmonize.mechanisms.balance import Cells, Population
from harmonize.mechanisms.embedding import Embedding
from harmonize.mechanisms.placement import MIN_PEOPLE, Goal, Placement, rates_of
from harmonize.mechanisms.posteriors import fit_posteriors

BLOCK = 4096  # rows described at a time
EMBEDDING_ROWS = 20_000
MISSED = "The solver did not converge: `{}` is not met. Raise it, or use fewer `cells`."


class CellMechanism(Mechanism):
    """A mechanism whose release depends on each row's cell alone, so that it can be certified."""

    several_secrets = True
    temperature: float
    utility_weight: float
    focus: float = 0.0
    rates_: Array
    private_ends_ = np.zeros(0, np.int64)  # stored format 1 has one secret, and no such array
    published_ = np.zeros(0, np.float32)  # the network for P(d | x), if cells depend on it

    def assign(self, X: Array, persons: Array | None = None) -> Array:
        """Each row's cell. Asking again gives the same answer, so asking again teaches nothing."""
        cells, goal = np.zeros(len(X), np.int64), self._goal()
        for start in range(0, len(X), BLOCK):
            rows = slice(start, start + BLOCK)
            x = X[rows].astype("f4").astype("f8")  # at this precision the batch does not matter
            draws = row_uniforms(self.key_, x, None if persons is None else persons[rows])
            shares = zip(self._weights(), self._utilities(x), strict=True)
            blocks = [x / float(self.variance_[0]) ** 0.5, *((w / 2) ** 0.5 * p for w, p in shares)]
            people = Population(np.hstack(blocks), goal.tilts(self._joint(x)), draws)
            cells[rows] = people.drawn(self.coefficients_, draws)
        return cells

    def fit_copies(self, fits: Sequence[FitArguments]) -> list[Self]:
        return each(lambda arguments: self.copy().fit(*arguments), fits)

    def check_parameters(self) -> None:
        self._require("focus", 0 <= self.focus <= 1, "between 0 and 1")
        self._require("temperature", 0 < self.temperature < np.inf, "above 0")
        self._require("utility_weight", 0 <= self.utility_weight < np.inf, "0 or more")

    def _goal(self) -> Goal:
        raise NotImplementedError

    def _weights(self) -> list[float]:
        """The cost of a wrong label, for each utility network. The group's own comes first."""
        raise NotImplementedError

    def _require(self, key: str, holds: bool, what: str) -> None:
        if not holds:
            value = self.get_params()[key]
            raise InputError(f"`{key}` of {self.name} must be {what}, not {value!r}.")

    def _learn(self, X: Array, labels: Labels, context: Context, rng: np.random.Generator) -> None:
        """Fit η for each secret, and the utility's posterior, on one row of each person."""
        self.check_parameters()
        if (people := context.own.people) < MIN_PEOPLE:
            name = context.own.name
            raise InputError(f"Group {name!r} has {people} people; a cell needs {MIN_PEOPLE}.")
        self.key_ = key_of(context)
        rows = None if context.own.persons is None else join(context.others).one_each(rng)
        *secrets, utility = fit_posteriors(X, [*labels.secrets, labels.utility], rows)
        self.private_, self.private_ends_ = pack(secrets)
        self.utilities_, self.utility_ends_ = pack([utility])

    def _utilities(self, X: Array) -> list[Array]:
        return [probabilities(net, X) for net in np.split(self.utilities_, self.utility_ends_[:-1])]

    def _classes(self) -> list[int]:
        """How many classes each secret has: the width of its network's last layer."""
        return [int(net[int(net[0])]) for net in np.split(self.private_, self.private_ends_[:-1])]

    def _joint(self, X: Array) -> Array:
        secrets = np.split(self.private_, self.private_ends_[:-1])
        joint = np.hstack([probabilities(net, X) for net in secrets])[:, None, :]
        if self.published_.size:
            joint = probabilities(self.published_, X)[:, :, None] * joint
        return np.maximum(joint, 1e-12)

    def _place(
        self, own: Rows, published: Array, count: int, rng: np.random.Generator
    ) -> tuple[Placement, Cells, Embedding]:
        """Solve for `count` cells on the group's own rows, whose published labels have codes."""
        weights = np.ones(len(own), np.float32)
        if own.persons is not None:
            weights /= pd.Series(own.persons).groupby(own.persons).transform("size").to_numpy()
        utilities, joint = self._utilities(own.features), self._joint(own.features)
        self.rates_ = rates_of(joint, weights, len(self._classes()))

        rows, costs, goal = own.one_each(rng)[:EMBEDDING_ROWS], self._weights(), self._goal()
        shares = [p[rows] for p in utilities]
        embedding = Embedding.fit(own.features[rows], shares, costs, not self.synthetic, self.focus)
        count = max(round(count * (1 - self.focus)), min(count, 2 * utilities[0].shape[1]))
        people = Population(embedding(own.features, utilities), goal.tilts(joint), weights)
        draws = row_uniforms(self.key_, own.features, own.persons)
        placement = Placement(people, joint, draws, goal)
        cells = placement.shape(count, embedding, self.temperature, rng)
        placement.solve(cells)
        met = goal.excess(placement.expected(cells)) <= 0
        if own.name in own.labels:  # then the true joint is known
            secrets = zip(own.labels[own.name].secrets, self._classes(), strict=True)
            private = np.hstack([codes[:, None] == np.arange(size) for codes, size in secrets])
            views = published[:, None] == np.arange(joint.shape[1])
            met |= placement.correct(cells, views[:, :, None] & private[:, None, :])

        self.variance_ = np.array([embedding.variance])
        self.coefficients_ = embedding.lift(cells.coefficients, costs)
        lost = self._lost(placement.counted(cells, utilities[0]), utilities[0], weights, own)
        self.warnings_ = [
            *([] if met else [MISSED.format(goal.parameter)]),
            *_twins(draws, own),
            *lost,
        ]
        return placement, cells, embedding

    def _lost(self, by_cell: Array, by_row: Array, weights: Array, own: Rows) -> list[str]:
        """A warning if the cells keep less than half of the utility's edge over guessing."""
        by_row = by_row * (weights / weights.sum())[:, None]
        rates, classes = by_row.sum(0) + 1e-9, by_row.shape[1]
        before, after = ((joint / rates).max(1).sum() / classes for joint in (by_row, by_cell))
        if before - 1 / classes < 0.1 or after - 1 / classes > (before - 1 / classes) / 2:
            return []
        cause = "The utility and the secret are too closely tied to keep one and hide the other."
        if len(by_cell) < classes:
            cause = (
                f"There are {len(by_cell)} cells for its {classes} classes. Each cell needs "
                f"{MIN_PEOPLE} people of the {own.people:,}, and `cells` limits their number."
            )
        return [
            f"Hiding costs most of the utility: a balanced accuracy of about {after:.2f} is left "
            f"of {before:.2f}, where guessing gives {1 / classes:.2f}. {cause}"
        ]

    def _fewest_cells(self, own: Rows) -> int:
        """Two for each combination of utility classes, as far as the people can fill them."""
        classes = math.prod(p.shape[1] for p in self._utilities(own.features[:1]))
        return max(1, min(2 * classes, own.people // (MIN_PEOPLE + 5)))


def pack(networks: Sequence[Array]) -> tuple[Array, Array]:
    """Networks as one array, and where each ends."""
    return np.concatenate(networks), np.cumsum([len(network) for network in networks])


def _twins(draws: Array, own: Rows) -> list[str]:
    """A warning if many rows share their draw, which they do when they are identical."""
    twins = np.unique(draws, return_counts=True)[1]
    if own.persons is not None or (share := twins[twins >= MIN_PEOPLE].sum() / len(own)) <= 0.1:
        return []
    return [
        f"{share:.0%} of the rows are identical to many others. Such rows share a cell, which can "
        "reveal more than was aimed at. Name a `person` column to let them part."
    ]
