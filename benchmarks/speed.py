"""Training, the neural analyst and the workers, each beside what it replaces."""

import time
import warnings
from itertools import count, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from sklearn.neural_network import MLPClassifier

from benchmarks import plain_loop
from harmonize.audit.analysts import STACK, Problem, predict
from harmonize.data.split import PAPER_ROWS, split
from harmonize.experiments.cache import Cache
from harmonize.experiments.pipeline import BLOCK, fits
from harmonize.experiments.plan import Trial
from harmonize.experiments.runner import Runner
from harmonize.experiments.tasks import Arm, Data
from harmonize.mechanisms import ALFR, UAEPUPET, Certified
from harmonize.mechanisms.base import Context, FitArguments
from harmonize.sharing import share

STEPS = 200


def seconds(work, repeats=3):
    """The fastest of a few runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def lessons(table, seeds):
    for seed in range(seeds):
        own, other = split(table, seed).groups
        held = other.labels["G1"]
        yield FitArguments(
            other.features, held.private, held.utility, Context(seed, b"", own, [other])
        )


def plain(mechanism, lesson, sizes):
    x, private, utility = map(torch.tensor, lesson[:3])
    shape = (mechanism.batch, mechanism.latent)
    batches = (
        (
            x[rows],
            private[rows],
            utility[rows],
            torch.randn(shape) * mechanism.noise if mechanism.noise else 0,
        )
        for _ in count()
        for rows in torch.randperm(len(x)).split(mechanism.batch)[:-1]
    )
    plain_loop.train(mechanism, *map(plain_loop.network, sizes.values()), batches)


def arithmetic(mechanism, sizes):
    """Seconds for the matrix products alone, at the speed of one large product on this core."""
    size = {name: sum(i * o for i, o in pairwise(layers)) for name, layers in sizes.items()}
    passes = 0
    for turn in mechanism.turns:  # forward; to the weights; back through all that lies after them
        passes += sum(size.values()) + sum(size[name] for name in turn)
        passes += sum(size[name] for name in size if "encoder" in turn or name in turn)
    square = np.ones((1500, 1500), np.float32)
    per_second = 1500**3 / seconds(lambda: square @ square)
    return passes / 2 * mechanism.batch * mechanism.steps / per_second


def training(table):
    stack = list(lessons(table, BLOCK))
    for mechanism in (ALFR(steps=STEPS), UAEPUPET(steps=STEPS)):
        nets = mechanism.networks(stack[:1], [np.random.default_rng(0)])
        sizes = {name: net.sizes for name, net in nets.items()}
        stacked = seconds(lambda m=mechanism: m.fit_copies(stack)) / BLOCK
        loop = seconds(lambda m=mechanism, s=sizes: plain(m, stack[0], s))
        yield {
            "mechanism": mechanism.name,
            "plain loop, ms": 1000 * loop / STEPS,
            f"stack of {BLOCK}, ms": 1000 * stacked / STEPS,
            "arithmetic alone, ms": 1000 * arithmetic(mechanism, sizes) / STEPS,
            "speed-up": loop / stacked,
        }


def analyst(table):
    parts = [split(table, seed) for seed in range(STACK)]
    problems = [
        Problem(p.groups[1].features, p.groups[1].labels["G1"].private, p.groups[0].features)
        for p in parts
    ]

    def ours():
        return [answer["mlp"].argmax(1) for answer in predict(problems, 0, ["mlp"])]

    def theirs():
        model = MLPClassifier((64, 64), early_stopping=True, n_iter_no_change=5, random_state=0)
        return [model.fit(p.features, p.labels).predict(p.test_features) for p in problems]

    for name, work in ((f"ours, a stack of {STACK}", ours), ("scikit-learn's", theirs)):
        start, guesses = time.perf_counter(), work()
        spent = (time.perf_counter() - start) / STACK
        hits = [guess == p.truth["G1"].private for guess, p in zip(guesses, parts, strict=True)]
        yield {"network": name, "seconds a fit": spent, "accuracy": np.mean(hits)}


def workers(table):
    def tasks(seeds, steps):
        trial = Trial({"steps": steps, "rounds": 1}, seeds, {})
        plan = {Arm("uae-pupet", str(copy)): trial for copy in range(4)}
        return list(fits(Data(table, PAPER_ROWS), plan).values())

    times = {}
    for jobs in (1, 2):
        with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            runner = Runner(Cache(Path(folder)), jobs)
            runner.run(tasks(1, 2))  # starts the workers
            times[jobs] = seconds(lambda r=runner: r.run(tasks(BLOCK, 300)), repeats=1)
        yield {"workers": str(jobs), "seconds": times[jobs], "speed-up": times[1] / times[jobs]}


def certified(table):
    groups = split(table, 0).groups
    yield {"fit": "both groups", "seconds": seconds(lambda: share(groups, Certified(), 0), 1)}
