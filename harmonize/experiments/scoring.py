"""Tasks that attack: the one evaluation, run on a seed's releases and laid out as tables."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from harmonize.audit.analysts import PAPER_MODELS
from harmonize.audit.evaluation import Evaluation, evaluate, twins
from harmonize.audit.publishing import Published, releases
from harmonize.audit.release import Release
from harmonize.common.metrics import counts_of, numbered
from harmonize.data.dataset import Dataset
from harmonize.data.split import split
from harmonize.experiments.training import Fitted, Tables

DEPTHS: dict[str, dict[str, Any]] = {
    "counts": {"attacks": ["labels_only"]},  # what counting by cell gives, and the utility
    "paper": {"attacks": ["paper"], "models": PAPER_MODELS},
    "aux": {"attacks": ["paper", "aux", "aux_sanitized"], "models": PAPER_MODELS},
    "full": {},
}
NAMES = ("mechanism", "setting", "group")
OWNED_ROWS = (30, 100, 300, 1000, 3000)  # the full audit has more
LARGE_VIEW = 100  # people


def score(
    dataset: Dataset,
    seed: int,
    depths: Mapping[tuple[str, str], str],
    cross_fit: bool,
    fitted: Fitted,
) -> Tables:
    """Attack each variant to its depth. `cross_fit` makes up for a shortage of auxiliary rows."""
    parts = split(dataset, seed)
    found: dict[tuple, Published] = {
        (*variant, group): replace(release, cross_fit=cross_fit)
        for variant, depth in depths.items()
        for group, release in releases(parts, fitted[variant].mechanisms, **DEPTHS[depth]).items()
    }
    carried = {  # the same analysts, given the raw rows in place of the published ones
        (*key, "raw"): Release(r.raw, others=r.others, attacks=["paper"], models=["logistic"])
        for key, r in found.items()
        if r.raw and r.cells is not None and depths[key[:2]] == "full"
    }
    evaluations = evaluate(dict[tuple, Release](found) | carried, seed)
    scores, summaries, cells = [], [], [pd.DataFrame()]
    for key, release in found.items():
        names, depth = dict(zip(NAMES, key, strict=True)), depths[key[:2]]
        evaluation, mechanism = evaluations[key], fitted[key[:2]].mechanisms[key[2]]
        scores.append(evaluation.scores.drop(columns="secret").assign(**names))
        if depth in ("counts", "full"):
            on_raw = evaluations[*key, "raw"].utility.analyst if (*key, "raw") in carried else None
            dial = mechanism.dial if mechanism.has_cells else None
            summaries.append(names | _summary(evaluation, depth == "full") | {
                "utility_on_raw": on_raw.plain if on_raw else np.nan,
                "dial": mechanism.get_params()[dial.parameter] if dial else np.nan,
                "warnings": " ".join(mechanism.warnings_),
            })  # fmt: skip
            if (views := _views(release)) is not None:
                large = views[views["people"] >= LARGE_VIEW]
                furthest = (large["rate"] - large["base"]).abs().max()
                summaries[-1] |= {"furthest_view": furthest}
                cells.append(views.assign(**names))
    tables = {"scores": pd.concat(scores), "views": pd.concat(cells)}
    return tables | {"releases": pd.DataFrame(summaries)}


def _summary(evaluation: Evaluation, attacked: bool) -> dict[str, float]:
    """An evaluation's figures, each with its balanced twin. What was not measured is NaN."""
    [secret], utility = evaluation.secrets, evaluation.utility
    found, skills = secret.scores, {"utility": utility.analyst, "delivered": utility.delivered}
    scores = {
        "strongest": secret.strongest_attack if attacked else None,
        **{k: found[k] for k in ("floor", "majority", "allowed", "exact", "certificate_features")},
        "certificate": found["certificate_with_labels"],
        **{name: skill and (skill.plain, skill.weighted) for name, skill in skills.items()},
        "utility_majority": utility.majority,
    }
    return twins(scores) | {
        "exposed": sum(entry.share for entry in secret.exposure) if attacked else np.nan,
        "attacker_rows": evaluation.attacker_rows,
        "furthest_view": np.nan,
    }


def _views(release: Release) -> pd.DataFrame | None:
    """Each private class's rate among rows that look alike to an attacker, given cells."""
    if (views := release.views(release.target)) is None:
        return None
    counts = counts_of(numbered(views), release.target.truth.private)
    view, code = np.indices(counts.shape).reshape(2, -1)
    people, base = counts.sum(1)[view], (counts.sum(0) / counts.sum())[code]
    columns = {"view": view, "code": code, "people": people, "base": base}
    table = pd.DataFrame(columns | {"rate": counts.ravel() / people})
    return table[table["people"] >= LARGE_VIEW // 5]


def attack_budget(dataset: Dataset, seed: int, fitted: Fitted) -> Tables:
    """The adaptive attack, for an attacker who owns only some of the auxiliary rows."""
    parts, found = split(dataset, seed), {}
    for variant, sharing in fitted.items():
        for group, release in releases(parts, sharing.mechanisms, ["adaptive"]).items():
            for n in OWNED_ROWS:
                if release.queried and n < len(release.queried):
                    owned = Release(
                        release.target, queried=release.queried[:n], attacks=["adaptive"]
                    )
                    found[*variant, group, n] = owned
    rows = [(*key, *e.secrets[0].strongest_attack) for key, e in evaluate(found, seed).items()]
    return {"attack_budget": pd.DataFrame(rows, columns=[*NAMES, "owned", "leak", "leak_balanced"])}
