"""What is run: every mechanism and setting, on how many seeds, and how deeply it is attacked."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from harmonize.data.split import PAPER_ROWS
from harmonize.experiments.paper import LITERAL
from harmonize.experiments.tasks import Arm

DATASETS = ("census", "synthetic")
DEVELOPMENT_SEED = 1000  # settings are tuned on seeds from here up, and reported on those below

# Chosen on development seeds; docs/choices.md has the search. The rest are the defaults.
CALIBRATED: dict[tuple[str, str], dict[str, Any]] = {
    ("census", "alfr"): {"lambda_p": 3.0},
    ("census", "uae-pupet"): {"lambda_p": 3.0},
    ("synthetic", "alfr"): {"lambda_p": 0.5, "lambda_u": 0.2},
    ("synthetic", "uae-pupet"): {"lambda_p": 0.5, "lambda_u": 0.2},
}
SWEPT_LAMBDAS = (0.0, 0.2, 1.0, 10.0)  # beside the calibrated value
SWEPT_BUDGETS = (0.0, 0.03, 0.1)  # beside the default
BASELINES = ("noise", "drop", "leace", "prediction")


@dataclass(frozen=True)
class Size:
    """How large a run is. The default is the paper's size."""

    seeds: int = 25
    rows: tuple[int, int, int] = PAPER_ROWS
    steps: int | None = None  # of adversarial training; None keeps the mechanism's own


SIZES = {
    "reproduce": Size(),
    "quick": Size(seeds=2, rows=(2000, 2000, 1200), steps=200),
    "tiny": Size(seeds=1, rows=(300, 300, 200), steps=10),
}


class Trial(NamedTuple):
    """An arm's parameters, its number of seeds, and how many are attacked to what depth."""

    params: dict[str, Any]
    seeds: int
    depths: dict[str, int]  # the first depth that reaches a seed applies

    def depth(self, seed: int) -> str | None:
        return next((depth for depth, n in self.depths.items() if seed < n), None)


def trials(dataset: str, size: Size, device: str = "cpu") -> dict[Arm, Trial]:
    """Headline arms get every seed, the λp sweep 10, and the rest 5."""
    every, sweep, few = size.seeds, min(size.seeds, 10), min(size.seeds, 5)
    training = {"device": device} | ({"steps": size.steps} if size.steps else {})
    plan = {Arm("none", "default"): Trial({}, every, {"full": few, "aux": every})}
    for name in ("alfr", "uae-pupet"):
        tuned = CALIBRATED[dataset, name] | training
        plan[Arm(name, "literal")] = Trial(LITERAL | training, every, {"full": few, "paper": every})
        plan[Arm(name, "calibrated")] = Trial(tuned, every, {"full": every})
        plan[Arm(name, "five-rounds")] = Trial(tuned | {"rounds": 5}, few, {})
    plan[Arm("uae-pupet", "unified")] = Trial(tuned, few, {"paper": few})
    for value in SWEPT_LAMBDAS:
        swept = tuned | {"lambda_p": value, "rounds": 1}
        plan[Arm("uae-pupet", f"lambda-{value:g}")] = Trial(swept, sweep, {})

    plan[Arm("certified", "default")] = Trial({}, every, {"full": every})
    variants: dict[str, dict[str, Any]] = {"features-alone": {"given_labels": False}}
    variants |= {f"budget-{value:g}": {"budget": value} for value in SWEPT_BUDGETS}
    if dataset == "census":
        variants |= {"more-cells": {"cells": 256}, "variation": {"variation": 1.0}}
    plan |= {Arm("certified", name): Trial(p, few, {"full": few}) for name, p in variants.items()}
    return plan | {Arm(name, "default"): Trial({}, few, {"full": few}) for name in BASELINES}
