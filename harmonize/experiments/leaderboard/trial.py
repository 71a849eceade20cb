"""The leaderboard's one task: fit a mechanism, then attack and use what it publishes."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from harmonize.audit.analysts import Answer, Problem, predict, round_scorer
from harmonize.audit.attacks import one_hot
from harmonize.audit.certificate import certify, tell_more
from harmonize.audit.fidelity import distortion, marginal_error
from harmonize.common.metrics import accuracies, numbered
from harmonize.core.mechanism import Mechanism
from harmonize.core.rows import Array
from harmonize.core.sharing import publish, share_many
from harmonize.data.dataset import Dataset
from harmonize.data.split import Split, split
from harmonize.mechanisms.reuse import reusing

PEOPLE = 20_000  # taken from a table for each seed
COUNTED = 40  # labelled people for each view, from which a count needs no trees or network


def divide(dataset: Dataset, seed: int, people: int = PEOPLE) -> Split:
    """So many people, with one row each: half go to the groups, and half are their judges."""
    assert dataset.whole is not None
    rows = dataset.whole.one_each(np.random.default_rng(seed))[:people]
    dealt, further = (
        replace(dataset.whole[half], persons=None) for half in np.array_split(rows, 2)
    )
    audit = dict.fromkeys(dataset.interests, further)
    return split(replace(dataset, whole=dealt, audit=audit, people=None), seed)


def trial(
    settings: Mapping[str, Mechanism], splits: Mapping[int, Split], development: Collection[int]
) -> pd.DataFrame:
    """A row for each setting, seed and group. A development seed has only what a choice needs.

    Later settings reuse the first one's work, so none is charged less time than the first.
    """
    studies, rows, times = [list(parts.groups.values()) for parts in splits.values()], [], []
    with reusing():
        for setting, mechanism in settings.items():
            start = time.process_time()
            sharings = share_many(studies, mechanism, list(splits), scorer=round_scorer)
            times.append((time.process_time() - start) / sum(map(len, studies)))
            for (seed, parts), sharing in zip(splits.items(), sharings, strict=True):
                for name, fitted in sharing.mechanisms.items():
                    keys = {"setting": setting, "seed": seed, "group": name}
                    found = judge(fitted, parts, name, seed, full := seed not in development)
                    found["seconds"] += max(times[0], times[-1])
                    rows.append(keys | {"reported": full} | found)
    return pd.DataFrame(rows)


def judge(mechanism: Mechanism, parts: Split, name: str, seed: int, full: bool) -> dict[str, float]:
    """Attackers and analysts alike learn from the judges' rows, sent through the mechanism."""
    group, evidence, start = parts.groups[name], parts.evidence[name], time.process_time()
    judges = evidence.unseen
    assert judges is not None
    public, found = publish(mechanism, group), {"seconds": time.process_time() - start}
    sent = publish(mechanism, group, judges)
    known, truth = judges.labels[name], evidence.scored.labels[name]
    x = views = np.vstack([sent.features, public.features])  # the judges, then the group
    if certifiable := mechanism.has_cells:
        theirs, ours = (mechanism.assign(rows.features) for rows in (judges, group))
        views = numbered(np.concatenate([theirs, ours]))[:, None].astype(np.float32)
        certifiable = not tell_more(ours, group, [group.features], [public.features])
    trees = [] if _few(x, len(judges)) else ["xgboost"]
    network = ["mlp"] if trees and not (certifiable and _few(views, len(judges))) else []

    def leak(*answers: Answer) -> float:
        guesses = (shares.argmax(1) for answer in answers for shares in answer.values())
        return max(accuracies(truth.private, guess)["leak_balanced"] for guess in guesses)

    attacks = _learn(x, known.private, seed, ["logistic", *trees, *network])
    found["leak"] = leak(attacks, _learn(views, known.private, seed, ["lookup"]))
    found["utility"] = _use(x, known.utility, truth.utility, seed, ["logistic", "lookup", *trees])
    if not full:
        return found

    labels = np.vstack(one_hot(sent.published, public.published))
    alone = _learn(labels, known.private, seed, ["logistic", "lookup"])
    whole = _learn(np.hstack([x, labels]), known.private, seed, ["logistic", *trees])
    whole |= _learn(np.hstack([views, labels]), known.private, seed, ["lookup"])
    whole |= {f"{a} and {b}": attacks[a] * alone[b] for a, b in product(attacks, alone)}  # Bayes
    found |= {"leak_whole": max(found["leak"], leak(alone, whole)), "floor": leak(alone)}
    if certifiable:
        classes = max(known.private.max(), truth.private.max()) + 1
        found["certificate"] = certify(theirs, known.private, None, classes).balanced_accuracy

    direction = np.random.default_rng(seed).standard_normal(x.shape[1])
    mixture = np.vstack([judges.features, group.features]) @ direction
    taught, untold = np.split((mixture > np.median(mixture)).astype(int), [len(judges)])
    return found | {
        "untold": _use(x, taught, untold, seed, ["logistic", "lookup"]),
        "distortion": distortion(group.features, public.features),
        "ks": marginal_error(group.features, public.features),
    }


def _few(views: Array, people: int) -> bool:
    """Whether the views take so few values that the best rule can be found by counting."""
    return len({view.tobytes() for view in views[:people]}) * COUNTED <= people


def _learn(x: Array, labels: Array, seed: int, models: Sequence[str]) -> Answer:
    """Learn from the first rows, whose labels are given, and predict the rest.

    Every class counts equally. The mean of the models that generalize is one more model.
    """
    [answer] = predict([Problem(x[: len(labels)], labels, x[len(labels) :], True)], seed, models)
    pooled = [shares for model, shares in answer.items() if model != "lookup"]
    return answer | ({"mean": np.mean(pooled, axis=0)} if pooled[1:] else {})


def _use(x: Array, known: Array, truth: Array, seed: int, models: Sequence[str]) -> float:
    """An analyst trains on half of the judges, picks a model on the rest, and reads the group."""
    taught, held = np.array_split(known, 2)
    guesses = [shares.argmax(1) for shares in _learn(x, taught, seed, models).values()]
    best = max(guesses, key=lambda guess: accuracies(held, guess[: len(held)])["balanced_accuracy"])
    return accuracies(truth, best[len(held) :])["balanced_accuracy"]
