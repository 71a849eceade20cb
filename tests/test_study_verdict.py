"""The verdict never claims more than the figures allow."""

import pandas as pd
import pytest

from harmonize.study.report import Bar, compare
from harmonize.study.verdict import judge, round_up


def figures(attack=0.56, balanced=0.56, margin=0.01, floor=0.55, bound=0.6004, **changes):
    """A group whose strongest attack is 0.01 above the floor, unless changed."""
    twins = {"floor": floor, "labels_only": floor, "majority": 0.5, "utility": 0.9}
    twins |= {"utility_majority": 0.5, "certificate_features": bound}
    twins |= {"certificate_with_labels": bound}
    made = twins | {f"{key}_balanced": value for key, value in twins.items()}
    for twin, value in {"": attack, "_balanced": balanced}.items():
        made[f"strongest_attack{twin}"] = value
        made[f"strongest{twin}"] = {"low": value - margin, "high": value + margin}
    return {
        **made,
        "labels": {"private": {"column": "s"}, "utility": {"column": "u"}},
        "evidence": "audit_file",
        "attacker_rows": 5000,
        "rarest_class_rows": 2000,
        "rows": 9000,
        "people": None,
        "utility_raw": 0.95,
        "certificate": {"confidence": 0.95},
        "shift": {"assumption_fails": False},
        **changes,
    }


CASES = {
    "at the floor": (figures(), "none", True),
    "above it": (figures(attack=0.60), "leak", True),
    "only a rare class leaks": (figures(balanced=0.60), "leak", True),
    "perhaps above it": (figures(attack=0.575), "unsure", True),
    "a wide interval": (figures(margin=0.08), "unsure", True),
    "a poor attacker": (figures(attacker_rows=90), "unsure", True),
    "a class too rare to audit": (figures(rarest_class_rows=0), "unsure", True),
    "the labels leak": (figures(0.9, 0.9, floor=0.9, bound=0.93), "leak", True),
    "features alone": (figures(labels_only=None), "unsure", False),
    "another population": (figures(shift={"assumption_fails": True}), "unsure", False),
    "no certificate": (figures(certificate=None), "none", False),
    "an empty bound": (figures(bound=1.0), "none", False),
    "a beaten bound": (figures(attack=0.7), "leak", False),
    "several rows a person": (figures(people=8000), "none", False),
}


@pytest.mark.parametrize(("given", "leak", "certified"), CASES.values(), ids=CASES)
def test_verdicts(given, leak, certified):
    verdict = judge(given, has_audit_file=True)
    assert (verdict["leak"], verdict["certified"]) == (leak, certified)
    assert verdict["certificate"].startswith("Published file certified") == certified
    without = judge(given, has_audit_file=False)
    assert not without["certified"] and "file certified" not in without["certificate"]


def test_bounds_are_rounded_up():
    assert [round_up(bound) for bound in (0.6001, 0.6, 0.9999)] == ["0.601", "0.600", "1.000"]
    assert "0.601" in judge(figures(), has_audit_file=True)["certificate"]


def test_plots_hold_shares_and_no_rare_value():
    raw = pd.DataFrame(
        {"x": [0.0] * 99 + [98765.0], "c": pd.Categorical(["a"] * 90 + ["Lee"] * 5 + [None] * 5)}
    )
    plots = compare(raw, pd.DataFrame({"x": [0, 3] * 50, "c": pd.Categorical(["a"] * 100)}))
    assert plots["x"] == [Bar("≤ 0", 0.99, 0.5), Bar("> 0", pytest.approx(0.01), 0.5)]
    assert plots["c"] == [Bar("a", 0.9, 1), Bar("(other)", 0.05, 0), Bar("(gap)", 0.05, 0)]
