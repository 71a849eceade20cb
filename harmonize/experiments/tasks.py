"""The units of work. Each is a pure function of its arguments, and returns plain tables."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.manifold import TSNE

from harmonize.audit import Release, Rows, audit, fidelity, information
from harmonize.audit.analysts import PAPER_MODELS
from harmonize.audit.certificate import certify
from harmonize.audit.frontier import frontier, posteriors
from harmonize.data.split import OTHER, Split, split
from harmonize.experiments.unified import share_unified
from harmonize.mechanisms import MECHANISMS, Certified, Mechanism
from harmonize.mechanisms.adversarial import LOG_EVERY, Adversarial
from harmonize.sharing import Sharing, share_many

Tables = dict[str, pd.DataFrame]
LABELS = ("private", "utility")
DEPTHS: dict[str, dict[str, Any]] = {
    "paper": {"attacks": ["paper"], "models": PAPER_MODELS},
    "aux": {"attacks": ["paper", "aux", "aux_sanitized"], "models": PAPER_MODELS},
    "full": {},
}
OWNED_ROWS = (30, 100, 300, 1000, 3000)  # the full audit has them all


class Arm(NamedTuple):
    """A mechanism in one setting."""

    mechanism: str
    setting: str


@dataclass(frozen=True)
class Data:
    """A table and how to divide it."""

    table: pd.DataFrame
    rows: tuple[int, int, int]
    scaling: str = "z-score"

    def split(self, seed: int) -> Split:
        return split(self.table, seed, self.rows, self.scaling)


def fit(data: Data, arm: Arm, params: Mapping[str, Any], seeds: Sequence[int]) -> list[Sharing]:
    """Run the sharing loop for a block of seeds."""
    mechanism = MECHANISMS[arm.mechanism](**params)
    studies = [data.split(seed).groups for seed in seeds]
    if arm.setting == "unified" and isinstance(mechanism, Adversarial):
        return share_unified(studies, mechanism, seeds)
    return share_many(studies, mechanism, seeds)


def releases(parts: Split, mechanisms: Mapping[str, Mechanism]) -> dict[str, Release]:
    """Publish both groups, and gather what an attacker of each could hold."""
    groups = {group.name: group for group in parts.groups}
    tables = {name: mechanisms[name].transform(group.features) for name, group in groups.items()}
    result = {}
    for name, other in OTHER.items():
        truth, held = parts.truth[name], groups[other].labels[name]
        own, theirs = parts.auxiliary_labels[name], parts.auxiliary_labels[other]
        published = np.column_stack([theirs.private, theirs.utility])
        auxiliary = Rows(parts.auxiliary, own.private, own.utility, published)
        result[name] = Release(
            target=Rows(tables[name], truth.private, truth.utility, groups[name].published),
            others=Rows(tables[other], held.private, held.utility),
            auxiliary=auxiliary,
            queried=replace(auxiliary, features=mechanisms[name].transform(parts.auxiliary)),
        )
    return result


def score(
    data: Data, seed: int, fitted: Mapping[Arm, Sharing], depths: Mapping[Arm, str]
) -> Tables:
    """Attack one seed's releases, each to its depth. Full audits add fidelity and certificates."""
    parts = data.split(seed)
    released = {arm: releases(parts, sharing.mechanisms) for arm, sharing in fitted.items()}
    chosen: dict[Hashable, Release] = {
        (*arm, group): replace(release, **DEPTHS[depths[arm]])
        for arm, both in released.items()
        for group, release in both.items()
    }
    scores = _named(audit(chosen, seed), *Arm._fields, "group")
    fidelities, certificates = [], []
    for group in parts.groups:
        for arm in (arm for arm, depth in depths.items() if depth == "full"):
            name = {**arm._asdict(), "group": group.name}
            release, mechanism = released[arm][group.name], fitted[arm].mechanisms[group.name]
            fidelities.append(name | _fidelity(group.features, release.target.features, seed))
            if isinstance(mechanism, Certified) and release.auxiliary is not None:
                certificates += [name | row for row in _certificates(mechanism, release.auxiliary)]
    return {
        "scores": scores.drop(columns=["rows", "rows_balanced"]),
        "fidelity": pd.DataFrame(fidelities),
        "certificates": pd.DataFrame(certificates),
    }


def attack_budget(data: Data, seed: int, fitted: Mapping[Arm, Sharing]) -> Tables:
    """The adaptive attack, for an attacker who owns only some of the auxiliary rows."""
    parts, chosen = data.split(seed), dict[Hashable, Release]()
    for arm, sharing in fitted.items():
        for group, release in releases(parts, sharing.mechanisms).items():
            for n in (n for n in OWNED_ROWS if n < len(parts.auxiliary)):
                if (rows := release.queried) is not None:
                    owned = Rows(rows.features[:n], rows.private[:n], rows.utility[:n])
                    chosen[(*arm, group, n)] = Release(release.target, queried=owned)
    names = [*Arm._fields, "group", "owned"]
    scores = _named(audit(chosen, seed), *names)
    return {"attack_budget": scores.groupby(names, as_index=False)["leak"].max()}


def mutual_information(data: Data, seed: int, fitted: Mapping[Arm, Sharing]) -> Tables:
    """Both estimates, between each group's release and its own two labels."""
    parts, rows, tables = data.split(seed), [], []
    for arm, sharing in fitted.items():
        for group in parts.groups:
            mechanism = sharing.mechanisms[group.name]
            released = mechanism.transform(group.features)
            for label in LABELS:
                truth = getattr(parts.truth[group.name], label)
                tables.append((released, truth))
                rows.append({
                    **arm._asdict(), "group": group.name, "label": label,
                    "lambda_p": getattr(mechanism, "lambda_p", np.nan),
                    "per_column": information.per_column(released[:4000], truth[:4000], seed),
                })  # fmt: skip
    joint = information.joint_lower_bounds(tables, seed)
    return {"information": pd.DataFrame(rows).assign(joint=joint)}


def best_possible(data: Data, seed: int) -> Tables:
    """Each group's estimated frontier, and the shares of its classes."""
    parts, leaks, curves, shares = data.split(seed), np.linspace(0.5, 1, 101), [], []
    for group, other in (parts.groups, parts.groups[::-1]):
        held, truth = other.labels[group.name], parts.truth[group.name]
        p, u = posteriors(other.features, (held.private, held.utility), group.features, seed)
        best = frontier(p, u, truth.private, truth.utility, leaks)
        curves.append(pd.DataFrame({"group": group.name, "leak": leaks, "utility": best}).dropna())
        shares += [(group.name, label, getattr(truth, label).mean()) for label in LABELS]
    balance = pd.DataFrame(shares, columns=["group", "label", "share"])
    return {"frontier": pd.concat(curves), "balance": balance}


def embedding(data: Data, seed: int, fitted: Mapping[Arm, Sharing]) -> Tables:
    """t-SNE of some of each group's released rows."""
    parts, frames = data.split(seed), []
    for arm, sharing in fitted.items():
        for group, release in releases(parts, sharing.mechanisms).items():
            rows, n = release.target, min(2000, len(release.target.private) // 4)
            x, y = TSNE(random_state=seed, max_iter=750).fit_transform(rows.features[:n]).T
            labels = {"private": rows.private[:n], "utility": rows.utility[:n]}
            frames.append(pd.DataFrame({**arm._asdict(), "group": group, "x": x, "y": y, **labels}))
    return {"tsne": pd.concat(frames).round(2)}


def training_record(arm: Arm, sharing: Sharing, curves: bool) -> Tables:
    """The validation scores of each round and, if asked, the first round's loss curves."""
    tables = {}
    if not sharing.history.empty:
        chosen = sharing.history["round"] == sharing.round
        tables["rounds"] = sharing.history.assign(**arm._asdict(), chosen=chosen)
    if curves:
        tables["losses"] = pd.concat(
            pd.DataFrame(mechanism.losses_, columns=["C", "l_p", "l_u"]).assign(
                step=LOG_EVERY * np.arange(len(mechanism.losses_)), group=group, **arm._asdict()
            )
            for group, mechanism in sharing.rounds[0].items()
        )
    return tables


def _named(scores: pd.DataFrame, *names: str) -> pd.DataFrame:
    """Spread the parts of each release's key over columns."""
    keys = pd.DataFrame(scores.pop("release").tolist(), columns=list(names))
    return pd.concat([keys, scores], axis=1)


def _fidelity(raw: np.ndarray, released: np.ndarray, seed: int) -> dict[str, float]:
    return {
        "distortion": fidelity.distortion(raw, released),
        "marginal_error": fidelity.marginal_error(raw, released),
        "correlation_error": fidelity.correlation_error(raw, released),
        "untold_accuracy": fidelity.untold_accuracy(raw, released, seed),
    }


def _certificates(mechanism: Certified, reserved: Rows) -> list[dict[str, Any]]:
    cells = mechanism.assign(reserved.features)
    fit = {
        "cells": len(mechanism.rows_),
        "budget": mechanism.budget,
        "expected_leak": float(mechanism.expected_leak_[0]),
        "warnings": " ".join(mechanism.warnings_),
    }
    return [asdict(certify(cells, reserved.private, d)) | fit for d in (None, reserved.published)]
