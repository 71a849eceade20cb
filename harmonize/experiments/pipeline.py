"""From the plan to result tables: first every fit, then everything that is measured on the fits."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import pandas as pd

from harmonize.experiments import tasks
from harmonize.experiments.plan import Size, Trial, trials
from harmonize.experiments.runner import Runner, Task, progress_bar, table_digest
from harmonize.experiments.tasks import Arm, Data, Tables
from harmonize.mechanisms import MECHANISMS

BLOCK = 25  # seeds trained as one stack; fixed, so that scores do not depend on the workers
FIRST_COLUMNS = ["dataset", "mechanism", "setting", "seed", "group", "label", "attack", "model"]
RAW, PUPET = Arm("none", "default"), Arm("uae-pupet", "calibrated")
BUDGETED = (Arm("alfr", "calibrated"), PUPET, Arm("certified", "default"))
SECONDS = {"paper": 5, "aux": 8, "full": 15}  # rough costs, for ordering and the time left


class Measure(NamedTuple):
    """A task that waits for the fits of `arms`."""

    function: Callable[..., Tables]
    seed: int
    arms: list[Arm]
    cost: float
    extra: tuple = ()


def fits(data: Data, plan: Mapping[Arm, Trial], first: int = 0) -> dict[tuple[Arm, range], Task]:
    """A task for each block of seeds, or for each seed where nothing is gained by stacking."""
    source, result = (table_digest(data.table), data.rows, data.scaling), {}
    for arm, trial in plan.items():
        mechanism = MECHANISMS[arm.mechanism](**trial.params)
        block = BLOCK if mechanism.iterative else 1
        for start in range(first, first + trial.seeds, block):
            seeds = range(start, min(start + block, first + trial.seeds))
            cost = mechanism.rounds * (6 + 2.5 * len(seeds)) if mechanism.iterative else 1
            cost = 10 if arm.mechanism == "certified" else cost
            arguments = (arm, trial.params, seeds)
            result[arm, seeds] = Task(tasks.fit, (data, *arguments), (source, *arguments), cost)
    return result


def measures(plan: Mapping[Arm, Trial]) -> Iterator[Measure]:
    """Everything that is measured on one dataset."""
    swept = [arm for arm in plan if arm.setting.startswith("lambda-")]
    for seed in range(plan[RAW].seeds):
        depths = {arm: depth for arm, trial in plan.items() if (depth := trial.depth(seed))}
        cost = sum(SECONDS[depth] for depth in depths.values())
        yield Measure(tasks.score, seed, list(depths), cost, (depths,))
        if seed < plan[swept[0]].seeds:
            arms = [RAW, PUPET, *swept]
            yield Measure(tasks.mutual_information, seed, arms, 10)
        if plan[RAW].depth(seed) == "full":
            yield Measure(tasks.attack_budget, seed, list(BUDGETED), 25)
            yield Measure(tasks.best_possible, seed, [], 3)
    yield Measure(tasks.embedding, 0, [RAW, PUPET], 25)


def compute(
    tables: Mapping[str, pd.DataFrame], size: Size, runner: Runner, device: str = "cpu"
) -> Tables:
    """Every result table for the given datasets."""
    data = {name: Data(table, size.rows) for name, table in tables.items()}
    plans = {name: trials(name, size, device) for name in data}
    fitting = {(name, *k): t for name in data for k, t in fits(data[name], plans[name]).items()}
    waiting = [(name, measure) for name in data for measure in measures(plans[name])]
    cost = sum(task.cost for task in fitting.values()) + sum(m.cost for _, m in waiting)
    found: list[tuple[str, int, Tables]] = []

    with progress_bar(cost) as progress:
        fitted, keys = {}, {}
        blocks = runner.run(list(fitting.values()), progress)
        for ((name, arm, seeds), task), block in zip(fitting.items(), blocks, strict=True):
            for seed, sharing in zip(seeds, block, strict=True):
                fitted[name, arm, seed], keys[name, arm, seed] = sharing, task.key
                curves = seed < 5 and arm in (PUPET, Arm("uae-pupet", "unified"))
                found.append((name, seed, tasks.training_record(arm, sharing, curves)))

        measuring = []
        for name, (function, seed, arms, cost, extra) in waiting:
            inputs = [{arm: fitted[name, arm, seed] for arm in arms}] if arms else []
            identity = (seed, [keys[name, arm, seed] for arm in [RAW, *arms]], extra)
            measuring.append(Task(function, (data[name], seed, *inputs, *extra), identity, cost))
        results = runner.run(measuring, progress)
    found += [(name, m.seed, result) for (name, m), result in zip(waiting, results, strict=True)]
    return _gather(found)


def _gather(found: list[tuple[str, int, Tables]]) -> Tables:
    pieces = defaultdict(list)
    for dataset, seed, tables in found:
        for name, table in tables.items():
            if not table.empty:
                pieces[name].append(table.assign(dataset=dataset, seed=seed))
    gathered = {}
    for name, frames in pieces.items():
        table = pd.concat(frames, ignore_index=True)
        first = [column for column in FIRST_COLUMNS if column in table]
        gathered[name] = table[first + [column for column in table if column not in first]]
    return gathered
