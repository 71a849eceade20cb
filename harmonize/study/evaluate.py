"""Attack, score and certify each group's table as it is written, after decoding."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from harmonize.audit import Release, Rows, audit, strongest
from harmonize.audit.analysts import Problem, predict
from harmonize.audit.certificate import certify
from harmonize.audit.fidelity import distortion
from harmonize.audit.metrics import accuracies
from harmonize.rows import Array
from harmonize.study.inputs import Inputs
from harmonize.study.sample import Sample, join
from harmonize.study.sanitizer import Sanitizer
from harmonize.study.shift import tell_apart
from harmonize.study.verdict import FEW_CLASS_ROWS

CONFIDENCE = 0.95  # for all the bounds of a report together
MAX_ROWS = 50_000  # that any one attack trains on from one source, or is scored on
RAW_MODEL = "xgboost"  # reads the raw features, for comparison

Figures = dict[str, Any]


def _twins(key: str, plain: float | None = None, balanced: float | None = None) -> Figures:
    return {key: plain, f"{key}_balanced": balanced}


def _majority(key: str, truth: Array) -> Figures:
    sizes = np.unique(truth, return_counts=True)[1]
    return _twins(key, float(sizes.max() / sizes.sum()), 1 / len(sizes))


def _accuracy(key: str, truth: Array, guess: Array) -> Figures:
    scores = accuracies(truth, guess)
    return _twins(key, scores["accuracy"], scores["balanced_accuracy"])


@dataclass
class Evaluation:
    """The measurements on one group. `released` holds every group's rows in source order."""

    name: str
    inputs: Inputs
    sanitizer: Sanitizer
    released: Mapping[str, Sample]

    def __post_init__(self) -> None:
        self.trial, self.seed = self.inputs.split.trials[self.name], self.inputs.study.seed
        self.encode = self.sanitizer.codec.encode
        self.covers_labels = self.trial.evidence != "other_groups"

    def run(self) -> tuple[Figures, Array]:
        """The figures, and the predicted utility class of each of the group's rows."""
        own, sent = self.inputs.groups[self.name], self.released[self.name]
        if self.trial.evidence == "own_rows":
            written = Sample(sent.features, self.trial.target.labels)
        else:
            written = self._sanitized(self.trial.target)
        others = self._rows(self._others(self.released))
        release = Release(
            target=self._rows(written),
            others=others,
            auxiliary=self._rows(self.trial.attacker),
            queried=self._rows(self._sanitized(self.trial.attacker)),
        )
        before, after = self.encode(own.features), self.encode(sent.features)
        problems = [
            Problem(others.features, others.utility, x) for x in (after, release.target.features)
        ]
        # The paper's four models vote, since any one of them may misread a table of few cells.
        predicted, guess = (
            np.mean(list(answer.values()), axis=0).argmax(1)
            for answer in predict(problems, self.seed)
        )
        figures = {
            "evidence": self.trial.evidence,
            "attacker_rows": min(len(self.trial.attacker), MAX_ROWS),
            "scored_rows": len(guess),
            "rarest_class_rows": self._rarest(release.target.private),
            **self._attacks(release),
            **_accuracy("utility", release.target.utility, guess),
            **_majority("utility_majority", release.target.utility),
            **self._unprotected(),
            "distortion": distortion(before, after),
            "unchanged_rows": float(np.isclose(before, after, atol=1e-5).all(axis=1).mean()),
            **self._certificates(),
            "shift": self._shift(),
        }
        return figures, predicted

    def _rarest(self, private: Array) -> int:
        classes = self.inputs.classes[self.name]["private"].names
        return int(np.bincount(private, minlength=len(classes)).min())

    def _sanitized(self, rows: Sample) -> Sample:
        return Sample(self.sanitizer(rows.features, rows.persons), rows.labels)

    def _others(self, groups: Mapping[str, Sample]) -> Sample:
        return join([groups[other][rows] for other, rows in self.trial.others.items()])

    def _published(self, rows: Sample) -> Array | None:
        """The labels that this group publishes, if `rows` holds them."""
        owners = self.inputs.groups[self.name].labels
        if not self.covers_labels or not owners.keys() <= rows.labels.keys():
            return None
        held = [rows.labels[owner] for owner in owners]
        codes = [codes for labels in held for codes in (labels.private, labels.utility)]
        return np.column_stack(codes or [np.zeros(len(rows), np.int64)])

    def _rows(self, rows: Sample) -> Rows:
        """Encoded for the audit. Samples of one length are cut to the same rows."""
        rows = rows[np.random.default_rng([self.seed, 3]).permutation(len(rows))[:MAX_ROWS]]
        truth = rows.labels[self.name]
        return Rows(self.encode(rows.features), truth.private, truth.utility, self._published(rows))

    def _attacks(self, release: Release) -> Figures:
        scores = audit({self.name: release}, self.seed)
        # The rows of one person are not independent, so the intervals count people.
        scores[["rows", "rows_balanced"]] *= self.trial.target.people / len(self.trial.target)
        attempts = scores[scores["label"] == "private"]
        best = attempts.groupby("attack", sort=False)[["leak", "leak_balanced"]].max()
        plain, balanced = strongest(scores), strongest(scores, balanced=True)
        majority = _majority("majority", release.target.private)
        labels_only = best.loc["labels_only"].tolist() if self.covers_labels else []
        return {
            **_twins("strongest_attack", plain.value, balanced.value),
            **_twins("labels_only", *labels_only),
            **majority,
            **_twins("floor", *(labels_only or majority.values())),
            "strongest": plain._asdict(),
            "strongest_balanced": balanced._asdict(),
            "attacks": {
                attack: {"accuracy": leak, "balanced_accuracy": leak_balanced}
                for attack, leak, leak_balanced in best.itertuples()
            },
        }

    def _unprotected(self) -> Figures:
        """What one model reads from the raw features, for comparison."""
        known, target = self._rows(self._others(self.inputs.groups)), self._rows(self.trial.target)
        cases = [(known.private, False), (known.private, True), (known.utility, False)]
        problems = [Problem(known.features, y, target.features, weighted) for y, weighted in cases]
        plain, weighted, utility = (
            answer[RAW_MODEL].argmax(1) for answer in predict(problems, self.seed, [RAW_MODEL])
        )
        leak = accuracies(target.private, plain)["leak"]
        leak_balanced = accuracies(target.private, weighted)["leak_balanced"]
        return _twins("private_raw", leak, leak_balanced) | _accuracy(
            "utility_raw", target.utility, utility
        )

    def _certificates(self) -> Figures:
        figures = _twins("certificate_features") | _twins("certificate_with_labels")
        if not hasattr(self.sanitizer.mechanism, "assign"):
            return figures | {"certificate": None}
        rows = self.trial.reserved
        cells = self.sanitizer.mechanism.assign(self.encode(rows.features), rows.persons)
        views: dict[str, Array | None] = {"certificate_features": None}
        if self.covers_labels:
            views["certificate_with_labels"] = self._published(rows)
        confidence = 1 - (1 - CONFIDENCE) / (len(views) * len(self.inputs.groups))
        classes = len(self.inputs.classes[self.name]["private"].names)
        for key, published in views.items():
            bound = certify(cells, rows.labels[self.name].private, published, classes, confidence)
            figures |= _twins(key, bound.accuracy, bound.balanced_accuracy)
        figures["certificate"] = {
            "confidence": CONFIDENCE,
            "rows": bound.rows,
            "cells": len(np.unique(cells)),
            "worst_cell_rate": bound.worst_cell_rate,
            "worst_cell_rows": bound.worst_cell_rows,
        }
        return figures

    def _shift(self) -> Figures:
        own, codec = self.inputs.groups[self.name], self.sanitizer.codec
        others = join([self.inputs.groups[other] for other in self.trial.others])
        groups, audit_file = tell_apart(own, others, codec, self.seed), None
        if self.inputs.study.audit_file is not None:
            audit_file = tell_apart(own, self.trial.reserved, codec, self.seed)
        assumption_fails = (audit_file or groups)["told_apart"]
        return {"groups": groups, "audit_file": audit_file, "assumption_fails": assumption_fails}


def cautions(name: str, figures: Figures) -> Iterator[str]:
    """What limits the worth of one group's figures."""
    groups, audit_file = figures["shift"]["groups"], figures["shift"]["audit_file"]
    assumption = (
        "The certificate and the audit's estimates assume one population. That assumption fails, "
        "so the real leak may be larger."
    )
    if groups["told_apart"]:
        effect = "The mechanism learned from people unlike its own." if audit_file else assumption
        yield (
            f"Group {name} can be told apart from the groups that hold its labels "
            f"(AUROC {groups['auroc']:.2f}, where 0.5 is alike). {effect}"
        )
    if audit_file and audit_file["told_apart"]:
        yield (
            f"Group {name} can be told apart from the rows of `audit_file` "
            f"(AUROC {audit_file['auroc']:.2f}, where 0.5 is alike). {assumption}"
        )
    if figures["rarest_class_rows"] < FEW_CLASS_ROWS:
        yield (
            f"Group {name}: the rarest private class has {figures['rarest_class_rows']} rows in "
            "the audit, too few to say how well it is hidden."
        )
    if figures["unchanged_rows"] > 0.5:
        yield f"Group {name}: {figures['unchanged_rows']:.0%} of the rows are published unchanged."
