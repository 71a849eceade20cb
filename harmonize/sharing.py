"""The data-sharing loop between groups, Algorithm 2 of the paper, and what it publishes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from harmonize.audit.analysts import Problem, predict
from harmonize.audit.metrics import accuracies
from harmonize.errors import InputError
from harmonize.mechanisms.base import Context, FitArguments, Mechanism
from harmonize.rows import Array, Rows, join

VALIDATION = 0.1  # of each group's people, kept back to choose the round
ANALYSTS = ("logistic", "xgboost", "mlp")  # who score each round
ANALYST_ROWS = 6000


@dataclass(frozen=True)
class Sharing:
    """Every round's fitted mechanisms by group, and their scores on the validation rows."""

    rounds: list[dict[str, Mechanism]]
    history: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def round(self) -> int:
        """The round, counted from 1, in which utility most exceeds leakage over all groups."""
        if self.history.empty:
            return 1
        margin = self.history["utility"] - self.history["private"]
        return int(margin.groupby(self.history["round"]).mean().idxmax())

    @property
    def mechanisms(self) -> dict[str, Mechanism]:
        """The mechanisms of the chosen round."""
        return self.rounds[self.round - 1]


def share(
    groups: Sequence[Rows], mechanism: Mechanism, seed: int, secret: bytes | None = None
) -> Sharing:
    """Fit a copy of `mechanism` for each group, on the rows that hold that group's labels.

    Without a `secret` one is derived from the seed, which suits experiments and nothing else.
    """
    return share_many([groups], mechanism, [seed], secret)[0]


def share_many(
    studies: Sequence[Sequence[Rows]],
    mechanism: Mechanism,
    seeds: Sequence[int],
    secret: bytes | None = None,
    validate: bool = False,
) -> list[Sharing]:
    """`share` for several seeds in step, so that their networks can be trained as one stack.

    `validate` scores even a single round on validation rows.
    """
    mechanism.check_parameters()
    validate = validate or mechanism.rounds > 1
    loops = [
        _Loop(groups, seed, secret or str(seed).encode(), validate, mechanism.iterative)
        for groups, seed in zip(studies, seeds, strict=True)
    ]
    names = list(loops[0].groups)
    turns = [[name] for name in names] if mechanism.iterative else [names]
    for _ in range(mechanism.rounds):
        for loop in loops:
            loop.rounds.append({})
        for turn in turns:
            fits = [(loop, name) for loop in loops for name in turn]
            copies = mechanism.fit_copies([loop.arguments(name) for loop, name in fits])
            for (loop, name), fitted in zip(fits, copies, strict=True):
                loop.rounds[-1][name] = fitted
                if mechanism.iterative and mechanism.from_releases:
                    rows = loop.shared[name]
                    loop.latest[name] = fitted.transform(rows.features, rows.persons)
        if validate:
            _validate(loops)
    return [Sharing(loop.rounds, pd.DataFrame(loop.history)) for loop in loops]


def publish(mechanism: Mechanism, group: Rows, rows: Rows | None = None) -> Rows:
    """The group's rows, or other `rows`, as the group's fitted mechanism publishes them.

    They carry the labels that the group publishes, or none if those are not known for them.
    """
    rows = replace(group if rows is None else rows, name=group.name, reserved=None)
    table, codes = mechanism.publish(rows)
    if codes is None and group.labels.keys() <= rows.labels.keys():
        codes = replace(
            rows, labels={owner: rows.labels[owner] for owner in group.labels}
        ).published
    labels = {} if codes is None else group.labels_from(codes)
    if table is rows.table:
        return replace(rows, labels=labels)
    rows = replace(rows, table=table.set_axis(rows.table.index), labels=labels)
    return rows.encoded(group.encoding)


def holders(name: str, groups: Sequence[Rows]) -> list[str]:
    """The groups whose rows hold this group's labels: the others, or the group itself."""
    if not (found := [group.name for group in groups if name in group.labels]):
        raise InputError(f"No group holds the labels of {name!r}.")
    return found


class _Loop:
    """The state of the loop for one seed."""

    def __init__(
        self, groups: Sequence[Rows], seed: int, secret: bytes, validate: bool, iterative: bool
    ) -> None:
        self.seed, self.secret, self.groups = seed, secret, {group.name: group for group in groups}
        self.shared, self.held = {group.name: group.shared for group in groups}, {}
        if validate:
            rng = np.random.default_rng([seed, 0])
            for name, rows in self.shared.items():
                held = rows.held_out(VALIDATION, rng)
                self.shared[name], self.held[name] = rows[~held], rows[held]
        if iterative:  # others learn from its output, so it must not have seen the reserved rows
            self.groups = self.shared
        self.latest = {name: rows.features for name, rows in self.shared.items()}
        self.rounds: list[dict[str, Mechanism]] = []
        self.history: list[dict[str, object]] = []

    def arguments(self, name: str) -> FitArguments:
        """The latest rows that hold this group's labels, and a seed for fresh weights."""
        others = [self.shared[other] for other in holders(name, list(self.groups.values()))]
        parts = [rows.features if rows.name == name else self.latest[rows.name] for rows in others]
        X, labels = np.concatenate(parts) if len(parts) > 1 else parts[0], join(others).labels[name]
        entropy = [self.seed, len(self.rounds), list(self.groups).index(name)]
        seed = int(np.random.default_rng(entropy).integers(2**31))
        context = Context(seed, self.secret, self.groups[name], others)
        return FitArguments(X, labels.private, labels.utility, context)

    def problems(self, name: str) -> list[tuple[Problem, Array]]:
        """The paper's attack and the utility, on held-back rows that carry this group's labels."""
        X, private, utility, context = self.arguments(name)
        held = join([self.held[rows.name] for rows in context.others])
        test = self.rounds[-1][name].transform(held.features, held.persons)
        rows = np.random.default_rng(context.seed).permutation(len(X))[:ANALYST_ROWS]
        truth = held.labels[name]
        pairs = (private, truth.private), (utility, truth.utility)
        return [(Problem(X[rows], known[rows], test, True), true) for known, true in pairs]


def _validate(loops: Sequence[_Loop]) -> None:
    """Record the round's best balanced accuracies. Being reliably wrong counts as a leak."""
    cases = [(loop, name, loop.problems(name)) for loop in loops for name in loop.groups]
    answers = iter(predict([p for *_, pair in cases for p, _ in pair], 0, ANALYSTS))
    for loop, name, pair in cases:
        private, utility = (
            max(accuracies(truth, shares.argmax(1))[score] for shares in next(answers).values())
            for (_, truth), score in zip(pair, ("leak_balanced", "balanced_accuracy"), strict=True)
        )
        row = {"round": len(loop.rounds), "group": name, "private": private, "utility": utility}
        loop.history.append(row)
