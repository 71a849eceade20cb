"""The data-sharing loop between groups, Algorithm 2 of the paper, and what it publishes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix

from harmonize.core import InputError
from harmonize.core.mechanism import Context, FitArguments, Mechanism
from harmonize.core.rows import Array, Labels, Rows, join

VALIDATION = 0.1  # of each group's people, kept back to choose the round
ANALYST_ROWS = 6000  # that a round's scorer learns from

# From labelled rows to learn from, and sanitized rows with their true labels: leak and utility.
Scorer = Callable[[Array, Labels, Array, Labels], tuple[float, float]]


def linear_scorer(X: Array, known: Labels, test: Array, truth: Labels) -> tuple[float, float]:
    """A linear model's balanced accuracies. Being reliably wrong about a secret is a leak too."""

    def recalls(labels: Array, true: Array) -> Array:
        guess = LogisticRegression(class_weight="balanced").fit(X, labels).predict(test)
        counts = confusion_matrix(true, guess, normalize="true")
        return counts / len(np.unique(true))

    leak = max(table.max(0).sum() for table in map(recalls, known.secrets, truth.secrets))
    return float(leak), float(recalls(known.utility, truth.utility).trace())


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
    groups: Sequence[Rows],
    mechanism: Mechanism,
    seed: int,
    secret: bytes | None = None,
    scorer: Scorer = linear_scorer,
) -> Sharing:
    """Fit a copy of `mechanism` for each group, on the rows that hold that group's labels.

    Without a `secret` one is derived from the seed, which suits experiments and nothing else.
    """
    return share_many([groups], mechanism, [seed], secret, scorer=scorer)[0]


def share_many(
    studies: Sequence[Sequence[Rows]],
    mechanism: Mechanism,
    seeds: Sequence[int],
    secret: bytes | None = None,
    validate: bool = False,
    scorer: Scorer = linear_scorer,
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
    in_turns = mechanism.iterative and mechanism.from_releases
    turns = [[name] for name in names] if in_turns else [names]
    for _ in range(mechanism.rounds):
        for loop in loops:
            loop.rounds.append({})
        for turn in turns:
            fits = [(loop, name) for loop in loops for name in turn]
            copies = mechanism.fit_copies([loop.arguments(name) for loop, name in fits])
            for (loop, name), fitted in zip(fits, copies, strict=True):
                loop.rounds[-1][name] = fitted
                if in_turns:
                    rows = loop.shared[name]
                    loop.latest[name] = fitted.transform(rows.features, rows.persons)
        for loop in loops if validate else ():
            for name in names:
                loop.validate(name, scorer)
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

    def validate(self, name: str, scorer: Scorer) -> None:
        """Score the round's mechanism on held-back rows that carry this group's labels."""
        X, private, utility, context = self.arguments(name)
        held = join([self.held[rows.name] for rows in context.others])
        test = self.rounds[-1][name].transform(held.features, held.persons)
        rows = np.random.default_rng(context.seed).permutation(len(X))[:ANALYST_ROWS]
        leak, use = scorer(X[rows], Labels(private, utility)[rows], test, held.labels[name])
        self.history.append(
            {"round": len(self.rounds), "group": name, "private": leak, "utility": use}
        )
