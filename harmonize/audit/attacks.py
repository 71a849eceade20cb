"""The attacks on a release, and the strongest of them."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm

from harmonize.audit.analysts import MODELS, PAPER_MODELS, Problem, predict
from harmonize.audit.metrics import accuracies, auroc
from harmonize.rows import Array

ON_LABELS = ("logistic", "lookup")  # on a few labels, no model can do better than counting
IMBALANCE = 1.25  # the ratio of class sizes from which class-weighted models are fitted afresh


class Attack(NamedTuple):
    """What the attacker must have, and whether the paper's threat model allows it."""

    needs: str
    allowed: str


ATTACKS = {
    "paper": Attack("The other group's published table", "Yes: section III-A"),
    "aux": Attack("Raw rows with the private label", "Yes: section VI-E"),
    "aux_sanitized": Attack("Both of those", "Yes: section VI-E"),
    "labels_only": Attack(
        "Rows that hold the published labels and the private one, with no features",
        "Yes: the auxiliary rows of VI-E hold every label",
    ),
    "proxy": Attack(
        "The published tables: it predicts the utility label, and reads the private one off that",
        "Yes: it needs public data alone",
    ),
    "adaptive": Attack(
        "Labelled rows of their own, sent through the service",
        "Yes, with VI-E's rows, if the black-box access of III-A is open to them, as to each group",
    ),
    "adaptive_labels": Attack(
        "Those, with the labels that the group publishes", "As for `adaptive`"
    ),
}


@dataclass(frozen=True)
class Rows:
    """Features, the protected group's two labels, and the (rows, labels) codes it publishes."""

    features: Array
    private: Array
    utility: Array
    published: Array | None = None


@dataclass(frozen=True)
class Release:
    """One group's released rows with their truth, and whatever an attacker could train on."""

    target: Rows
    others: Rows | None = None  # the other groups' released rows
    auxiliary: Rows | None = None  # the attacker's own raw rows
    queried: Rows | None = None  # those rows after this group's mechanism
    attacks: Sequence[str] = tuple(ATTACKS)
    models: Sequence[str] = MODELS


class Leak(NamedTuple):
    """The strongest attack, with a 95% interval that allows for its being the best of many."""

    value: float
    low: float
    high: float
    attack: str
    model: str


def audit(
    releases: Mapping[Hashable, Release], seed: int, models: Sequence[str] = MODELS
) -> pd.DataFrame:
    """Score the utility and every possible attack, one row for each release, attack and model.

    Releases audited together share the models whose training rows are equal. A class-weighted
    model has `-weighted` after its name.
    """
    problems = {}
    for key, r in releases.items():
        if r.others is not None:
            useful = Problem(r.others.features, r.others.utility, r.target.features)
            problems[key, "utility", "paper"] = replace(useful, only=PAPER_MODELS)
        for attack, problem in _attacks(r):
            if attack in r.attacks:
                only = [model for model in r.models if model in problem.only]
                problems[key, "private", attack] = replace(problem, only=only)

    rows, guesses = [], dict[Hashable, tuple[float, Array]]()
    for name, model, shares in _solve(problems, seed, models):
        key, label, _ = name
        rows.append(_row(name, model, getattr(releases[key].target, label), shares))
        if label == "utility" and rows[-1]["accuracy"] > guesses.get(key, (-1.0,))[0]:
            guesses[key] = rows[-1]["accuracy"], shares.argmax(1)

    proxies = {}  # they wait for the best prediction of the utility label
    for key, (_, guess) in guesses.items():
        if (others := releases[key].others) is not None and "proxy" in releases[key].attacks:
            known, guessed = _one_hot(others.utility[:, None], guess[:, None])
            proxies[key, "private", "proxy"] = Problem(
                known, others.private, guessed, only=ON_LABELS
            )
    for name, model, shares in _solve(proxies, seed, models):
        rows.append(_row(name, model, releases[name[0]].target.private, shares))
    return pd.DataFrame(rows)


def strongest(scores: pd.DataFrame, balanced: bool = False) -> Leak:
    """The highest leak among one release's scores. It is never below the majority rate."""
    attempts = scores[scores["label"] == "private"].reset_index(drop=True)
    column = "leak_balanced" if balanced else "leak"
    best = attempts.loc[attempts[column].idxmax()]
    n = best["rows_balanced" if balanced else "rows"]
    # A leak is an average of n values in [0, 1], chosen from two relabellings of each attempt.
    margin = norm.isf(0.025 / (2 * len(attempts))) * 0.5 / n**0.5
    value = float(best[column])
    return Leak(
        value, max(0, value - margin), min(1, value + margin), best["attack"], best["model"]
    )


def _attacks(release: Release) -> Iterator[tuple[str, Problem]]:
    target, others, raw, queried = (
        release.target,
        release.others,
        release.auxiliary,
        release.queried,
    )
    if others is not None:
        yield "paper", Problem(others.features, others.private, target.features)
    if raw is not None:
        yield "aux", Problem(raw.features, raw.private, target.features)
    if raw is not None and others is not None:
        both = np.vstack([raw.features, others.features]), np.hstack([raw.private, others.private])
        yield "aux_sanitized", Problem(*both, target.features)
    if queried is not None:
        yield "adaptive", Problem(queried.features, queried.private, target.features)
    own = queried or raw
    if own is not None and own.published is not None and target.published is not None:
        known, seen = _one_hot(own.published, target.published)
        yield "labels_only", Problem(known, own.private, seen, only=ON_LABELS)
        if queried is not None:
            known, seen = np.hstack([own.features, known]), np.hstack([target.features, seen])
            yield "adaptive_labels", Problem(known, own.private, seen)


def _one_hot(train: Array, test: Array) -> tuple[Array, Array]:
    """A column for each class of each label, or just one for a label with two classes."""
    codes = np.vstack([train, test])
    columns = [c == k for c in codes.T for k in ([1] if c.max() < 2 else range(c.max() + 1))]
    both = np.column_stack(columns).astype(np.float32)
    return both[: len(train)], both[len(train) :]


Name = tuple[Hashable, str, str]  # release, label, attack


def _solve(
    problems: Mapping[Name, Problem], seed: int, models: Sequence[str]
) -> Iterator[tuple[Name, str, Array]]:
    """Plain and class-weighted answers.

    Where the classes are nearly equal, dividing by their shares is the same rule as weighting
    them, and saves a fit.
    """
    sizes = {name: np.bincount(problem.labels) for name, problem in problems.items()}
    unequal = [name for name, n in sizes.items() if n.max() > IMBALANCE * n[n > 0].min()]
    weighted = [replace(problems[name], weighted=True) for name in unequal]
    answers = predict([*problems.values(), *weighted], seed, models)
    refitted = dict(zip(unequal, answers[len(problems) :], strict=True))
    for name, answer in zip(problems, answers, strict=False):
        for model, shares in answer.items():
            yield name, model, shares
            even = refitted[name][model] if name in refitted else shares / sizes[name].clip(1)
            yield name, f"{model}-weighted", even / even.sum(1, keepdims=True).clip(1e-30)


def _row(name: Name, model: str, truth: Array, shares: Array) -> dict:
    sizes = np.unique(truth, return_counts=True)[1]
    return {
        **dict(zip(("release", "label", "attack"), name, strict=True)),
        "model": model,
        **accuracies(truth, shares.argmax(1)),
        "auroc": auroc(truth, shares),
        "rows": len(truth),
        "rows_balanced": len(sizes) ** 2 / (1 / sizes).sum(),  # what the rare classes leave of them
    }
