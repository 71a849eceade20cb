"""Placing cells: k-means steps alternate with balancing, until a goal for the secrets is met.

A *joint* has the axes (rows or cells, published labels d, private classes s), with the classes of
all secrets side by side. For a row it is P(d | x) · η_s(x).
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array
from sklearn.cluster import kmeans_plusplus

from harmonize.common.metrics import odds_limits
from harmonize.core.rows import Array
from harmonize.mechanisms.balance import Cells, Population
from harmonize.mechanisms.embedding import Embedding

MIN_PEOPLE = 20  # in any cell
SHAPING = (3000,) * 7 + (12_000,) * 3  # the rows of each turn
SOLVING_TURNS, COUNTING_TURNS = 12, 8
SLACK = 0.001  # by which the expected leak may exceed the budget
CAP_SLACK = 0.02  # by which a share may exceed its limit: 0.01 for a class of one half
STIFFNESS = (0.05, 5000.0)


@dataclass
class Goal:
    """What cells may reveal. `rates[d, s]` is P(s | d), and `classes` counts each secret's."""

    rates: Array
    classes: list[int]
    stiffness: float
    floor: ClassVar[float]  # of the multipliers
    parameter: ClassVar[str]  # by which the user sets the goal

    def tilts(self, joint: Array) -> Array:
        """The columns whose sums over a cell the solver holds down. They are linear in `joint`."""
        raise NotImplementedError

    def excess(self, joint: Array) -> float:
        """By how much cells reveal more than they may; at most 0 if they meet the goal."""
        raise NotImplementedError

    def adapt(self, joint: Array, power: float, may_relax: bool = True) -> bool:
        """Move the stiffness towards the goal. Say whether solving again is worth it."""
        raise NotImplementedError

    def expected(self, joint: Array, rates: Array) -> Array:
        """What `joint` would be if its secrets had these rates."""
        return joint.sum(2, keepdims=True) / len(self.classes) * rates

    def softness(self, joint: Array, people: float) -> Array:
        mass = self.expected(joint, self.rates).reshape(len(joint), -1)
        return (mass + 1 / people) / self.stiffness


@dataclass
class Budget(Goal):
    """Cells add at most `budget` to the best attack on any secret, on average over people."""

    budget: float
    leeway: float = 0.1  # the share of the budget that the solver aims to leave unspent
    floor, parameter = -np.inf, "budget"

    def tilts(self, joint: Array) -> Array:
        values = (joint - self.expected(joint, self.rates)).reshape(len(joint), -1)
        return np.where(np.abs(values) < 1e-7, 0, values)  # their products would be denormals

    def leak(self, joint: Array) -> float:
        return max(map(gain, np.split(joint, np.cumsum(self.classes)[:-1], axis=2)))

    def excess(self, joint: Array) -> float:
        return self.leak(joint) - self.budget - SLACK

    def adapt(self, joint: Array, power: float, may_relax: bool = True) -> bool:
        leak = self.leak(joint)
        spendable = may_relax and self.stiffness > STIFFNESS[0]
        unspent = spendable and leak < (1 - 3 * self.leeway) * self.budget
        ratio = (leak + SLACK / 4) / ((1 - self.leeway) * self.budget + SLACK / 2)
        self.stiffness = float(np.clip(self.stiffness * np.clip(ratio**power, 0.5, 3), *STIFFNESS))
        return unspent or self.excess(joint) > 0


@dataclass
class Cap(Goal):
    """In every cell, the odds of every class lie within a factor `odds` of the group's."""

    odds: float
    floor, parameter = 0.0, "odds"

    def tilts(self, joint: Array) -> Array:
        _, *limits = odds_limits(self.rates[0], self.odds).T
        lower, upper = (self.expected(joint, limit) for limit in limits)
        return np.hstack([joint - upper, lower - joint]).reshape(len(joint), -1)

    def excess(self, joint: Array) -> float:
        """The furthest that a share lies outside its limits, in standard deviations of a person."""
        spread = np.tile(np.sqrt(self.rates * (1 - self.rates)) + 0.01, 2)
        mass = joint.sum(2) / len(self.classes) + 1e-12
        return float((self.tilts(joint) / mass / spread).max()) - CAP_SLACK

    def adapt(self, joint: Array, power: float, may_relax: bool = True) -> bool:
        """The limits are elastic, and a cell that gains much utility by it stretches them."""
        if stretched := self.excess(joint) > 0:
            self.stiffness *= 10**power
        return stretched

    def softness(self, joint: Array, people: float) -> Array:
        return np.tile(super().softness(joint, people), 2)


def rates_of(joint: Array, weights: Array, secrets: int) -> Array:
    """P(s | d) among the people of some rows."""
    total = np.tensordot(weights.astype(float), joint, 1) + 1e-9
    return (total / total.sum(1, keepdims=True) * secrets).astype(np.float32)


def gain(joint: Array) -> float:
    """What cells add to the best attack on one secret, in accuracy or balanced accuracy."""
    joint = joint[:, :, joint.sum((0, 1)) > 1e-9]
    balanced = joint / joint.sum((0, 1)) / joint.shape[2]
    return max(float(p.max(2).sum() - p.sum(0).max(1).sum()) for p in (joint, balanced))


@dataclass
class Placement:
    """The search for cells. `draws` are the keyed numbers that pick each row's cell."""

    people: Population
    joint: Array
    draws: Array
    goal: Goal

    def shape(
        self, count: int, embedding: Embedding, temperature: float, rng: np.random.Generator
    ) -> Cells:
        """Find centres on a sample, while the stiffness closes in on the goal."""
        rows = rng.permutation(len(self.joint))[: max(SHAPING)]
        people, seed = self.people[rows], int(rng.integers(2**31))
        count = min(count, len(rows))
        _, first = kmeans_plusplus(
            embedding.apart(people.points), count, sample_weight=people.weights, random_state=seed
        )
        start = embedding.decide(people.points[first])
        cells = Cells(start, np.zeros((count, people.tilts.shape[1])), temperature, self.goal.floor)
        least = np.clip(1.6 * MIN_PEOPLE / self.people.people, 0.3 / count, 0.6 / count)
        for turn, size in enumerate(SHAPING):
            some = rows[:size]
            sample = Placement(self.people[some], self.joint[some], self.draws[some], self.goal)
            if sample.balance(cells, 25, 8 * SLACK):  # else the leak says nothing of the stiffness
                self.goal.adapt(sample.expected(cells), power=0.4)
            shares = cells.recentre(sample.people)
            spare = shares < least
            for utility in embedding.utilities:  # each class keeps the cell that holds most of it
                spare[(shares[:, None] * cells.centres[:, utility.columns]).argmax(0)] = False
            cells.centres = embedding.decide(cells.centres)
            if turn < len(SHAPING) - 3:  # the last turns let the new cells settle
                cells.revive(shares, spare, rng)
        return cells

    def solve(self, cells: Cells) -> None:
        """With the centres fixed, meet the goal on every row, and merge small cells."""
        for turn in range(SOLVING_TURNS):
            solved = self.balance(cells, 80, SLACK * 0.7**turn)
            if self.merge(cells):
                continue
            joint = self.expected(cells)
            if not solved and self.goal.excess(joint) > 0:
                continue
            if not self.goal.adapt(joint, power=0.6, may_relax=turn < 3):
                return

    def merge(self, cells: Cells) -> bool:
        """Drop the smallest cell until all have enough people. Say whether any was dropped."""
        before = len(cells.centres)
        while len(sizes := self.sizes(cells)) > 1 and sizes.min() < MIN_PEOPLE:
            kept = np.arange(len(sizes)) != sizes.argmin()  # its rows move to the best of these
            cells.centres, cells.multipliers = cells.centres[kept], cells.multipliers[kept]
        return len(sizes) < before

    def correct(self, cells: Cells, truth: Array) -> bool:
        """Balance again, allowing for each cell's counted error. Say if the goal is met."""
        modelled = self.goal
        rates = rates_of(truth, self.people.weights, len(modelled.classes))
        self.goal = replace(modelled, rates=rates)
        best, lowest, offsets = cells.multipliers, np.inf, np.zeros_like(cells.multipliers)
        reach = 0.1 / (self.people.tilts.std(0) + 0.005)  # a rare class needs higher prices
        for turn in range(COUNTING_TURNS):
            counted = self.counted(cells, truth)
            excess = self.goal.excess(counted)
            if excess < lowest and self.sizes(cells).min() >= MIN_PEOPLE:
                best, lowest = cells.multipliers, excess
            if lowest <= 0:
                break
            error = self.goal.tilts(counted) - modelled.tilts(self.expected(cells))
            offsets += (error - offsets) * (0.6 if turn else 1)
            self.balance(cells, 25, SLACK / 2, offsets=offsets, reach=reach)
        cells.multipliers = best
        return lowest <= 0

    def balance(self, cells: Cells, iterations: int, tolerance: float, **steering: Any) -> bool:
        softness = self.goal.softness(self.expected(cells), self.people.people)
        return cells.balance(self.people, softness, iterations, tolerance, **steering)

    def expected(self, cells: Cells) -> Array:
        """The cells' joint under the posteriors, before the draws."""
        sums, _ = self.people.sums(cells.coefficients, self.joint.reshape(len(self.joint), -1))
        return sums.reshape(-1, *self.joint.shape[1:])

    def counted(self, cells: Cells, values: Array) -> Array:
        """The mean over people of `values`, split by the cell that each row has drawn."""
        drawn, rows = self.people.drawn(cells.coefficients, self.draws), len(values)
        members = csr_array(
            (self.people.weights.astype(float), (drawn, np.arange(rows))),
            (len(cells.centres), rows),
        )
        sums = members @ values.reshape(rows, -1) / self.people.people
        return sums.reshape(-1, *values.shape[1:])

    def sizes(self, cells: Cells) -> Array:
        """How many people each cell holds. A person with rows in several is shared among them."""
        return (self.counted(cells, np.ones(len(self.draws))) * self.people.people).round(3)
