"""The audit's numbers in plain words. Where the evidence is thin, the words say so."""

from collections.abc import Mapping
from math import ceil
from typing import Any

MARGIN = 0.02  # an attack this close to the floor counts as no leak ...
DOUBT = 0.05  # ... if its interval also ends this close
GIVEN_AWAY = 1 / 3  # of the way from chance to certainty, at which the floor itself is a leak
FEW_ATTACKER_ROWS, FEW_CLASS_ROWS = 500, 30
METRICS = ("", "_balanced")

Figures = Mapping[str, Any]


def round_up(bound: float) -> str:
    """An upper bound to three places, never rounded in our favour."""
    return f"{ceil(round(bound * 1000, 6)) / 1000:.3f}"


def _both(figures: Figures, key: str) -> str:
    return f"{figures[key]:.3f} (balanced {figures[key + '_balanced']:.3f})"


def _headline(f: Figures) -> tuple[str, str]:
    secret = repr(f["labels"]["private"]["column"])
    value = max(f[f"strongest_attack{m}"] - f[f"floor{m}"] for m in METRICS)
    low, high = (
        max(f[f"strongest{m}"][end] - f[f"floor{m}"] for m in METRICS) for end in ("low", "high")
    )
    if low > MARGIN:
        return "leak", f"The sanitized features leak {secret}."
    floor, chance = f["floor_balanced"], f["majority_balanced"]
    if floor - chance > GIVEN_AWAY * (1 - chance):
        return "leak", f"The labels published beside the features give much of {secret} away."
    if f["shift"]["assumption_fails"]:
        return "unsure", f"The leak of {secret} is unknown: the audit's rows are unlike this group."
    few = f["attacker_rows"] < FEW_ATTACKER_ROWS or f["rarest_class_rows"] < FEW_CLASS_ROWS
    if few or (low <= 0 and high > DOUBT):
        return "unsure", f"There are too few rows to tell whether {secret} leaks."
    if value > MARGIN or high > DOUBT:
        return "unsure", f"The sanitized features may leak {secret}."
    if f["labels_only"] is None:
        return "unsure", f"No leak of {secret} found in the features; the whole file is untested."
    return "none", (
        f"No attack tried reads {secret} much better than the published labels alone do "
        f"(balanced accuracy {floor:.2f}, where guessing gives {chance:.2f})."
    )


def _attack(f: Figures) -> str:
    found = f"The strongest attack has an accuracy of {_both(f, 'strongest_attack')}."
    guess = f"Always guessing the most common class gets {_both(f, 'majority')}"
    if f["labels_only"] is None:
        return (
            f"{found} {guess}. This is an estimate from the features of other groups' held-out "
            "rows. What the published labels reveal, alone or with the features, cannot be "
            "measured without `audit_file`. Nor can how much of this figure only repeats them."
        )
    return f"{found} {guess}, and the published labels alone get {_both(f, 'labels_only')}."


def _certificate(f: Figures, has_audit_file: bool) -> tuple[bool, str]:
    refusal = "Published file not certified"
    if f["certificate"] is None:
        return False, f"{refusal}: this mechanism has no certificate. A better attack may exist."
    if f["shift"]["assumption_fails"]:
        return False, (
            f"{refusal}: the rows behind the certificate can be told apart from this group's, so "
            "its bound does not carry over."
        )
    key = "certificate_features" if f["labels_only"] is None else "certificate_with_labels"
    if any(f[f"strongest{m}"]["low"] > f[key + m] for m in METRICS):
        return False, f"{refusal}: an attack beat the bound, so one of its assumptions fails."
    bound = (
        f"with {f['certificate']['confidence']:.0%} confidence, no classifier that sees one "
        f"{'row of features' if f['labels_only'] is None else 'published row'} exceeds an accuracy "
        f"of {round_up(f[key])} (balanced {round_up(f[key + '_balanced'])})"
    )
    if min(f[key], f[key + "_balanced"]) >= 0.99:
        return False, f"{refusal}: the bound excludes nothing, since {bound}."
    if f["labels_only"] is None:
        return False, f"{refusal}: that takes an `audit_file`. For the features alone, {bound}."
    if f["people"] is not None and f["people"] < f["rows"]:
        return False, f"{refusal}: it holds several rows of one person. For single rows, {bound}."
    if not has_audit_file:
        return False, f"Bound from the rows set aside, in place of an `audit_file`: {bound}."
    return True, f"Published file certified: {bound}."


def _utility(f: Figures) -> str:
    useless = f["utility_balanced"] < f["utility_majority_balanced"] + MARGIN
    label = f["labels"]["utility"]["column"]
    return (
        f"{label!r} is predicted with an accuracy of {_both(f, 'utility')}, "
        f"against {f['utility_raw']:.3f} from the raw rows and {f['utility_majority']:.3f} by "
        f"guessing.{' That is no better than chance.' if useless else ''}"
    )


def judge(figures: Figures, has_audit_file: bool) -> dict[str, Any]:
    """The verdict on one group. `leak` is "none", "unsure" or "leak"."""
    leak, headline = _headline(figures)
    certified, certificate = _certificate(figures, has_audit_file)
    return {
        "leak": leak,
        "certified": certified,
        "headline": headline,
        "attack": _attack(figures),
        "certificate": certificate,
        "utility": _utility(figures),
    }
