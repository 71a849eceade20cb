"""The data-sharing loop between groups: Algorithm 2 of the paper."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from harmonize.audit.analysts import Problem, predict
from harmonize.audit.metrics import accuracies
from harmonize.data.groups import Array, Group, Labels
from harmonize.errors import InputError
from harmonize.mechanisms.base import Context, Lesson, Mechanism

VALIDATION = 0.1  # of each group's rows, kept back to choose the round
JUDGES = ("logistic", "xgboost", "mlp")
JUDGE_ROWS = 6000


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


class _Run:
    """The state of the loop for one seed."""

    def __init__(self, groups: Sequence[Group], seed: int, secret: bytes, judged: bool) -> None:
        if len({group.name for group in groups}) < len(groups):
            raise InputError("Two groups have the same name.")
        self.seed, self.secret = seed, secret
        self.kept, self.held = {group.name: group for group in groups}, {}
        if judged:
            rng = np.random.default_rng([seed, 0])
            for group in groups:
                held = group.held_out(VALIDATION, rng)
                self.kept[group.name], self.held[group.name] = group[~held], group[held]
        self.latest = {name: group.features for name, group in self.kept.items()}
        self.rounds: list[dict[str, Mechanism]] = []
        self.history: list[dict[str, object]] = []

    def teachers(self, name: str) -> list[Group]:
        """The groups that hold this group's labels."""
        teachers = [group for group in self.kept.values() if name in group.labels]
        if not teachers:
            raise InputError(f"No other group holds the labels of {name!r}.")
        return teachers

    def lesson(self, name: str) -> Lesson:
        """The other groups' latest rows, and a seed for fresh weights."""
        teachers = self.teachers(name)
        rows = np.concatenate([self.latest[group.name] for group in teachers])
        entropy = [self.seed, len(self.rounds), list(self.kept).index(name)]
        seed = int(np.random.default_rng(entropy).integers(2**31))
        context = Context(seed, self.secret, self.kept[name], teachers)
        return Lesson(rows, *_labels(teachers, name), context)

    def problems(self, name: str) -> list[tuple[Problem, Array]]:
        """The paper's attack and the utility, on held-back rows that carry this group's labels."""
        X, private, utility, context = self.lesson(name)
        held = [self.held[group.name] for group in context.others]
        mechanism = self.rounds[-1][name]
        test = np.concatenate([mechanism.transform(g.features, g.persons) for g in held])
        rows = np.random.default_rng(context.seed).permutation(len(X))[:JUDGE_ROWS]
        pairs = zip((private, utility), _labels(held, name), strict=True)
        return [(Problem(X[rows], labels[rows], test, True), truth) for labels, truth in pairs]


def share(
    groups: Sequence[Group], mechanism: Mechanism, seed: int, secret: bytes | None = None
) -> Sharing:
    """Fit a copy of `mechanism` for each group, on the rows of the groups that hold its labels.

    Without a `secret` one is derived from the seed, which suits experiments and nothing else.
    """
    return share_many([groups], mechanism, [seed], secret)[0]


def share_many(
    studies: Sequence[Sequence[Group]],
    mechanism: Mechanism,
    seeds: Sequence[int],
    secret: bytes | None = None,
) -> list[Sharing]:
    """`share` for several seeds in step, so that their networks can be trained as one stack."""
    if mechanism.rounds < 1:
        raise InputError(f"`rounds` must be 1 or more, not {mechanism.rounds}.")
    runs = [
        _Run(groups, seed, secret or str(seed).encode(), judged=mechanism.rounds > 1)
        for groups, seed in zip(studies, seeds, strict=True)
    ]
    for _ in range(mechanism.rounds):
        for run in runs:
            run.rounds.append({})
        for name in runs[0].kept:
            copies = mechanism.fit_copies([run.lesson(name) for run in runs])
            for run, fitted in zip(runs, copies, strict=True):
                run.rounds[-1][name], group = fitted, run.kept[name]
                if mechanism.iterative:
                    run.latest[name] = fitted.transform(group.features, group.persons)
        if mechanism.rounds > 1:
            _judge(runs)
    return [Sharing(run.rounds, pd.DataFrame(run.history)) for run in runs]


def protect(
    group: Group, auxiliary: Array, labels: Labels, mechanism: Mechanism, seed: int, secret: bytes
) -> Mechanism:
    """The single-group use of section IV-A: fit on raw auxiliary rows with the group's labels."""
    teacher = Group(f"auxiliary to {group.name}", auxiliary, {group.name: labels})
    context = Context(seed, secret, group, [teacher])
    return mechanism.copy().fit(auxiliary, labels.private, labels.utility, context)


def _labels(groups: Sequence[Group], owner: str) -> tuple[Array, Array]:
    held = [group.labels[owner] for group in groups]
    return np.concatenate([h.private for h in held]), np.concatenate([h.utility for h in held])


def _judge(runs: Sequence[_Run]) -> None:
    """Record the round's best balanced accuracies. Being reliably wrong counts as a leak."""
    cases = [(run, name, run.problems(name)) for run in runs for name in run.kept]
    answers = iter(predict([p for *_, pair in cases for p, _ in pair], 0, JUDGES))
    for run, name, pair in cases:
        private, utility = (
            max(accuracies(truth, shares.argmax(1))[score] for shares in next(answers).values())
            for (_, truth), score in zip(pair, ("leak_balanced", "balanced_accuracy"), strict=True)
        )
        row = {"round": len(run.rounds), "group": name, "private": private, "utility": utility}
        run.history.append(row)
