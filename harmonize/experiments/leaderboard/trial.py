"""The leaderboard's one task: fit a mechanism in one setting, then attack and use what it publishes."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from harmonize.audit.analysts import Problem, predict, round_scorer
from harmonize.audit.evaluation import evaluate
from harmonize.audit.fidelity import distortion, marginal_error, untold_accuracy
from harmonize.audit.publishing import Published, releases
from harmonize.common.metrics import accuracies
from harmonize.core.mechanism import Mechanism
from harmonize.core.sharing import publish, share_many
from harmonize.data.dataset import Dataset
from harmonize.data.split import Split, split

PEOPLE = 20_000  # taken from a table for each seed
TAUGHT = 5_000  # people whom attackers and analysts learn from; a certificate counts all the rest
ATTACKERS = ("logistic", "xgboost", "mlp", "lookup")
ANALYSTS = ("logistic", "xgboost", "lookup")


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
    dataset: Dataset,
    mechanism: Mechanism,
    seeds: Sequence[int],
    people: int = PEOPLE,
    full: bool = True,
) -> pd.DataFrame:
    """A row for each seed and group. Unless `full`, it has only what a choice needs."""
    splits = [divide(dataset, seed, people) for seed in seeds]
    studies, start = [list(parts.groups.values()) for parts in splits], time.process_time()
    sharings = share_many(studies, mechanism, seeds, scorer=round_scorer)
    fitting = (time.process_time() - start) / sum(map(len, studies))
    attacks = ["adaptive", "labels_only", "adaptive_labels"] if full else ["adaptive"]
    rows = []
    for seed, parts, sharing in zip(seeds, splits, sharings, strict=True):
        for name, release in releases(parts, sharing.mechanisms, attacks, ATTACKERS).items():
            rows.append({"seed": seed, "group": name} | _judge(release, seed))
            if full:
                raw, start = parts.groups[name], time.process_time()
                published = publish(sharing.mechanisms[name], raw).features
                rows[-1] |= {
                    "seconds": fitting + time.process_time() - start,
                    "untold": untold_accuracy(raw.features, published, seed),
                    "distortion": distortion(raw.features, published),
                    "ks": marginal_error(raw.features, published),
                }
    return pd.DataFrame(rows)


def _judge(release: Published, seed: int) -> dict[str, float]:
    """Attackers and analysts alike learn from other people's rows, sent through the mechanism."""
    assert release.queried is not None
    taught, target = release.queried[:TAUGHT], release.target
    [secret] = evaluate({0: replace(release, queried=taught)}, seed)[0].secrets
    leaks = {attack: score.balanced for attack, score in secret.attacks.items()}
    problem = Problem(taught.rows.features, taught.truth.utility, target.rows.features, True)
    [answers] = predict([problem], seed, ANALYSTS)
    scores = [accuracies(target.truth.utility, shares.argmax(1)) for shares in answers.values()]
    certificate = secret.certificate_features
    return {
        "leak": leaks["adaptive"],
        "leak_whole": max(leaks.values()) if "labels_only" in leaks else np.nan,
        "floor": leaks.get("labels_only", np.nan),
        "certificate": certificate.balanced_accuracy if certificate else np.nan,
        "utility": max(score["balanced_accuracy"] for score in scores),
    }
