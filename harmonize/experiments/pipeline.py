"""From plans to result tables: which tasks there are, and which fits each waits for."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from harmonize.data.dataset import Dataset
from harmonize.experiments import describing, scoring, training
from harmonize.experiments.cache import own_code
from harmonize.experiments.plan import (
    ADVERSARIAL,
    BASELINES,
    CELLS,
    DEVELOPMENT_SEED,
    KNOBS,
    LAMBDAS,
    RAW,
    SWEEP_SEEDS,
    TRAINING_SEEDS,
    TUNED,
    Plan,
    Variant,
    adversarial,
    main_variant,
)
from harmonize.experiments.runner import Runner, Task
from harmonize.experiments.sources import described, is_a
from harmonize.experiments.training import Tables
from harmonize.mechanisms import registry

BLOCK = 13  # seeds trained as one stack; more are no faster
FIRST_COLUMNS = ["dataset", "mechanism", "setting", "seed", "group", "label", "attack", "model"]
SECONDS = {"counts": 2, "paper": 3, "aux": 6, "full": 11}  # to score a variant, roughly


def fitting(
    dataset: Dataset,
    name: str,
    parameters: Mapping[str, Any],
    seeds: range,
    function: Callable[..., Any] = training.fit,
    *extra: object,
) -> dict[int, Task]:
    """The task that fits each seed: one for each block of seeds where they can be stacked."""
    mechanism, tasks = registry.build(name, parameters, may_import=True), dict[int, Task]()
    identity = (dataset.digest, name, own_code(type(mechanism)), mechanism.get_params(), extra)
    size = BLOCK if mechanism.iterative else 1
    for block in (seeds[start : start + size] for start in range(0, len(seeds), size)):
        cost = mechanism.rounds * (3 + 2 * len(block)) if mechanism.iterative else 0.5
        stage = "training" if mechanism.iterative else "fitting"
        arguments = (dataset, mechanism, block, *extra)
        task = Task(function, arguments, (*identity, block), cost, stage=stage)
        tasks |= dict.fromkeys(block, task)
    return tasks


def tasks(plan: Plan) -> Iterator[tuple[int, Task]]:
    """Each task that makes result tables, with its seed."""
    dataset, fits = plan.dataset, dict[Variant, dict[int, Task]]()

    def need(v: Variant) -> tuple[Task, Hashable]:
        if v.mechanism in CELLS and v in plan.depths(seed):
            return _cell_fits(plan, seed), v
        if v not in fits:
            function = training.fit_unified if v.setting == "unified" else training.fit
            count = plan.seeds(v) if adversarial(v.mechanism) else plan.size.seeds
            seeds = range(plan.first_seed, plan.first_seed + count)
            fits[v] = fitting(dataset, v.mechanism, plan.parameters(v), seeds, function)
        return fits[v][plan.first_seed + seed], plan.first_seed + seed

    def task(
        function: Callable[..., Tables], cost: float, variants: Sequence[Variant], *extra: object
    ) -> tuple[int, Task]:
        rest = (plan.first_seed + seed, *extra)
        stage = "attacking" if function.__module__ == scoring.__name__ else "measuring"
        identity = (dataset.digest, *rest)
        needs = {variant: need(variant) for variant in variants}
        return seed, Task(function, (dataset, *rest), identity, cost, needs, stage)

    def of(measurement: str) -> Sequence[str]:
        most = {"information": SWEEP_SEEDS, "training": TRAINING_SEEDS}.get(measurement)
        seeds = plan.at_most(most) if most else plan.side_seeds
        return plan.wanted.get(measurement, ()) if seed < seeds else ()

    for seed in range(plan.size.seeds):
        for depths in _bundles(plan.depths(seed)):
            cost = sum(SECONDS[depth] for depth in depths.values())
            yield task(scoring.score, cost, list(depths), depths, dataset.name not in TUNED)
        if any(RAW.mechanism in names for names in plan.wanted.values()):
            yield task(describing.balance, 0.2, [])
        for name in of("information"):
            yield task(describing.mutual_information, 0.7 * len(plan.sweep(name)), plan.sweep(name))
        for name in of("training"):
            variants = [main_variant(name), *plan.experiments(name)]
            yield seed, Task(training.history, (), (), 0.1, {v: need(v) for v in variants})
        for name in of("audit"):
            yield task(describing.resemblance, 1, [main_variant(name)])
            if name == RAW.mechanism:
                yield task(describing.best_possible, 1, [])
            elif name not in BASELINES:
                yield task(scoring.attack_budget, 2.5, [main_variant(name)])
        for name in of("dials"):
            for variant in plan.dial(name) if is_a(name, "lookalike") else [main_variant(name)]:
                yield task(describing.resemblance, 1, [variant])
            if seed == 0:
                yield task(describing.densities, 0.5, [main_variant(name)])
        for name in of("tsne") if seed == 0 else ():
            yield task(describing.embedding, 10, [main_variant(name)])


def _cell_fits(plan: Plan, seed: int) -> Task:
    """The task that fits all of a seed's settings of our own two mechanisms, which share work."""
    variants = [v for v in plan.depths(seed) if v.mechanism in CELLS]
    built = {v: registry.build(v.mechanism, plan.parameters(v)) for v in variants}
    used = [(v, own_code(type(m)), m.get_params()) for v, m in built.items()]
    arguments = (plan.dataset, plan.first_seed + seed, built)
    identity = (plan.dataset.digest, plan.first_seed + seed, used)
    return Task(training.fit_together, arguments, identity, 6 + 3 * len(built), stage="fitting")


def _bundles(depths: Mapping[Variant, str]) -> Iterable[dict[Variant, str]]:
    """Variants that are scored together share models, and none's scores depend on the others.

    Any but the paper's and the baselines stands alone, so that editing it voids no other scores.
    So does `literal`, which `make reproduce` attacks further than `make paper`.
    """
    bundles: dict[object, dict[Variant, str]] = defaultdict(dict)
    for variant, depth in depths.items():
        name, setting = variant
        kind = "paper" if name in (RAW.mechanism, *ADVERSARIAL) else name
        bundles["baselines" if name in BASELINES else kind, setting == "literal"][variant] = depth
    return bundles.values()


def calibrate(plan: Plan, runner: Runner) -> tuple[Plan, pd.DataFrame]:
    """Choose λp for each adversarial mechanism that is given none.

    Each value is trained for one round on development seeds, and the one whose utility most exceeds
    its leak on the validation rows wins. No group's own labels are used.
    """
    wanted = sorted(set().union(*plan.wanted.values()))
    names = [n for n in wanted if adversarial(n) and "lambda_p" not in plan.given[n]]
    if not names:
        return plan, pd.DataFrame()
    first = plan.first_seed + DEVELOPMENT_SEED
    seeds = range(first, first + min(2, plan.size.seeds))
    tried = {
        (name, value): fitting(
            plan.dataset, name, plan.parameters(Variant(name, f"lambda-{value}")), seeds,
            training.fit, True,
        )[seeds[0]]
        for name in names
        for value in LAMBDAS
    }  # fmt: skip
    table = pd.concat(
        sharing.history.assign(mechanism=name, lambda_p=value, development_seed=seed)
        for (name, value), block in zip(tried, runner.run(list(tried.values())), strict=True)
        for seed, sharing in block.items()
    ).drop(columns="round")
    margins = table.eval("margin = utility - private").pivot_table(
        "margin", "lambda_p", "mechanism"
    )
    best = margins.idxmax()
    given = {name: {**plan.given[name], "lambda_p": float(best[name])} for name in names}
    table["chosen"] = table["lambda_p"] == table["mechanism"].map(best)
    return replace(plan, given={**plan.given, **given}), table


def settings(plan: Plan) -> pd.DataFrame:
    """Every parameter of each variant, with the paper's own in columns of their own."""
    variants, rows = set(plan.depths(0)), []
    for name in set().union(*plan.wanted.values()):
        variants |= {main_variant(name)}
        variants |= {*plan.sweep(name)} if name in plan.wanted.get("information", ()) else set()
        variants |= {*plan.experiments(name)} if name in plan.wanted.get("training", ()) else set()
    for v in sorted(variants):
        used = described(v.mechanism, plan.parameters(v))
        shown = json.loads(used) if adversarial(v.mechanism) else {}
        rows.append(shown | v._asdict() | {"parameters": used})
    return pd.DataFrame(rows, columns=[*Variant._fields, *KNOBS, "steps", "parameters"])


def compute(plans: Sequence[Plan], runner: Runner) -> Tables:
    """Every result table that the plans ask for."""
    pieces, asked = defaultdict(list), dict[str, tuple[str, int, Task]]()
    for plan in plans:
        plan, table = calibrate(plan, runner)
        pieces["calibration"].append(table.assign(dataset=plan.dataset.name))
        pieces["settings"].append(settings(plan).assign(dataset=plan.dataset.name))
        asked |= {task.key: (plan.dataset.name, seed, task) for seed, task in tasks(plan)}
    found = runner.run([task for *_, task in asked.values()])
    for (dataset, seed, _), tables in zip(asked.values(), found, strict=True):
        for name, table in tables.items():
            if seed == 0 or name != "views":
                pieces[name].append(table.assign(dataset=dataset, seed=seed))
    gathered = {}
    for name, frames in pieces.items():
        if frames := [frame for frame in frames if len(frame)]:
            table = pd.concat(frames, ignore_index=True)
            first = [column for column in FIRST_COLUMNS if column in table]
            gathered[name] = table[first + [column for column in table if column not in first]]
    return gathered
