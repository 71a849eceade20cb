"""What is run: each mechanism in which settings, on how many seeds, and how deeply attacked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harmonize.data.dataset import Dataset
from harmonize.experiments import paper
from harmonize.experiments.sources import is_a

DEVELOPMENT_SEED = 1000  # settings are tuned on seeds from here up, and reported on those below
SIDE_SEEDS = 3  # at most, and a third of all: for baselines, dials, fidelity, attackers' budgets
SWEEP_SEEDS, TRAINING_SEEDS = 3, 5  # for the sweep of λp, and for the experiments on training
AUDIT_SEEDS = 10  # for our own mechanisms, and for the attacks that the paper did not try

ADVERSARIAL = ("alfr", "uae-pupet")
CELLS = ("certified", "lookalike")
BASELINES = ("noise", "drop", "leace", "prediction")
# What a notebook can ask for, and of which mechanisms unless it is given others.
MEASUREMENTS = {
    "accuracy": ADVERSARIAL,
    "auxiliary": ADVERSARIAL,
    "information": ("uae-pupet",),
    "tsne": ("uae-pupet",),
    "training": ("uae-pupet",),
    "attacks": ADVERSARIAL,  # every attack; "audit" adds fidelity and the attacker's budget
    "audit": (*ADVERSARIAL, *CELLS, *BASELINES),
    "dials": CELLS,
}
OF_PAPER = tuple(name for name in MEASUREMENTS if name not in ("audit", "dials"))  # notebooks 1-7
KNOBS = ("alpha", "lambda_p", "lambda_u", "rounds")  # that a notebook may turn

# Chosen on development seeds; docs/choices.md has the search. Other datasets try each of LAMBDAS.
TUNED = {"census": {"lambda_p": 3.0}, "synthetic": {"lambda_p": 0.7, "lambda_u": 0.2}}
ROUNDS = 1  # on those two, where later rounds are worse. Other datasets keep the best of two
LAMBDAS = (0.1, 0.3, 1.0, 3.0, 10.0)
FINE_LAMBDAS = (0.0, 0.05, 0.1, 0.2, 0.35, 0.5, 1.0, 2.0, 3.0, 5.0, 10.0)  # for Fig. 5
DIALS = {"certified": ("budget-0", "budget-0.06"), "lookalike": ("odds-1.1", "odds-3", "focused")}
CHANGES: dict[str, Mapping[str, Any]] = {  # of a setting, from the mechanism's main one
    "literal": paper.WEIGHTS,
    "five-rounds": {"rounds": 5},
    "focused": {"odds": 1.17, "focus": 1.0},
}


@dataclass(frozen=True)
class Size:
    """How large a run is. The default is the paper's size."""

    seeds: int = 25
    rows: int | None = None  # people; None is the paper's 72,000, or all of a study's
    steps: int | None = None  # of adversarial training; None keeps the mechanism's own


SIZES = {"quick": Size(2, 2160, 100), "tiny": Size(1, 1440, 10)}
STUDY_SEEDS = 5
USUAL_STEPS = 1500  # the adversarial mechanisms' own


class Variant(NamedTuple):
    """A mechanism in one setting."""

    mechanism: str
    setting: str


RAW = Variant("none", "default")
HEADLINE = ("default", "literal", "calibrated")  # the settings that get every seed


def adversarial(mechanism: str) -> bool:
    return is_a(mechanism, *ADVERSARIAL)


def main_variant(mechanism: str) -> Variant:
    return Variant(mechanism, "calibrated" if adversarial(mechanism) else "default")


def parameters(setting: str, main: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters of a setting, from those of the mechanism's main one."""
    name, _, value = setting.partition("-")
    if name == "lambda":
        return {**main, "lambda_p": float(value), "rounds": 1}
    if name in ("budget", "odds"):
        return {**main, name: float(value)}
    return {**main, **CHANGES.get(setting, {})}


@dataclass(frozen=True)
class Plan:
    """What to measure on one dataset. `wanted` lists the mechanisms of each measurement."""

    dataset: Dataset
    wanted: Mapping[str, Sequence[str]]
    size: Size = field(default_factory=Size)
    given: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # parameters, by mechanism
    first_seed: int = 0  # the tables count their seeds from it

    @property
    def side_seeds(self) -> int:
        return min(-(-self.size.seeds // 3), SIDE_SEEDS)

    def at_most(self, seeds: int) -> int:
        """How many seeds a further experiment gets. A short run gives each the fewest."""
        return self.side_seeds if self.size.steps else min(self.size.seeds, seeds)

    def seeds(self, variant: Variant) -> int:
        """How many seeds a variant may be fitted on."""
        if variant.mechanism in BASELINES or variant in self.dial(variant.mechanism)[1:]:
            return self.side_seeds
        further = SWEEP_SEEDS if variant.setting.startswith("lambda") else TRAINING_SEEDS
        return self.size.seeds if variant.setting in HEADLINE else self.at_most(further)

    def parameters(self, variant: Variant) -> dict[str, Any]:
        return parameters(variant.setting, self.given.get(variant.mechanism, {}))

    def sweep(self, mechanism: str) -> list[Variant]:
        """The variants whose mutual information is measured."""
        if not adversarial(mechanism):
            return [main_variant(mechanism)]
        values: Sequence[float] = FINE_LAMBDAS if self.dataset.name in TUNED else (0, *LAMBDAS)
        values = (0, 0.3, 3) if self.size.steps else values
        return [main_variant(mechanism), *(Variant(mechanism, f"lambda-{v:g}") for v in values)]

    def dial(self, mechanism: str) -> list[Variant]:
        """A mechanism's main variant, and those with its dial turned."""
        turned = next((dial for kind, dial in DIALS.items() if is_a(mechanism, kind)), ())
        return [main_variant(mechanism), *(Variant(mechanism, setting) for setting in turned)]

    def experiments(self, mechanism: str) -> list[Variant]:
        """The variants that test the paper's remarks on training."""
        if not is_a(mechanism, "uae-pupet") or self.dataset.name not in TUNED:
            return []
        return [Variant(mechanism, "five-rounds"), Variant(mechanism, "unified")]

    def depths(self, seed: int) -> dict[Variant, str]:
        """How deeply each variant is attacked in this seed. A later line overrides an earlier."""
        side, found = seed < self.side_seeds, dict[Variant, str]()
        for name in self.wanted.get("dials", ()):
            found |= dict.fromkeys(self.dial(name), "counts") if side else {}
        for name in self.wanted.get("training", ()):
            found |= dict.fromkeys(self.experiments(name)[1:], "paper")
        for name in self.wanted.get("accuracy", ()):
            found |= dict.fromkeys(_stated(name), "paper") | {main_variant(name): "paper"}
        for name in self.wanted.get("auxiliary", ()):
            found[main_variant(name)] = "aux"
        for name in (n for k in ("attacks", "audit", "dials") for n in self.wanted.get(k, ())):
            if side or (seed < self.at_most(AUDIT_SEEDS) and name != RAW.mechanism):
                found[main_variant(name)] = "full"
        for name in self.wanted.get("audit", ()) if side and not self.size.steps else ():
            found |= dict.fromkeys(_stated(name), "full")
        return {variant: found[variant] for variant in sorted(found) if seed < self.seeds(variant)}


def _stated(mechanism: str) -> list[Variant]:
    return [Variant(mechanism, "literal")] if adversarial(mechanism) else []
