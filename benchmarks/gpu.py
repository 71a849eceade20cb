"""Training on a CUDA device beside the processor: its speed, and the scores that it leads to."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import pandas as pd
import torch

from benchmarks.models import REPEATS, SEEDS, STEPS, copies, seconds
from harmonize.experiments.cache import Cache
from harmonize.experiments.plan import ADVERSARIAL, SIZES, Size
from harmonize.experiments.request import Request, named
from harmonize.experiments.runner import Runner
from harmonize.mechanisms.registry import build

DEVICES = ("cpu", "cuda")


def speed(size: float) -> Iterator[dict]:
    fits, steps = copies(), round(STEPS * size)
    for name in ADVERSARIAL:
        row = {"mechanism": name}
        for device, label in zip(DEVICES, ("one core", torch.cuda.get_device_name()), strict=True):
            work = partial(build(name, {"steps": steps, "device": device}).fit_copies, fits)
            spent = median(seconds(work) for _ in range(REPEATS))
            row[f"{label}, ms"] = round(1000 * spent / steps / SEEDS, 3)
        yield row


def scores(size: float) -> Iterator[dict]:
    """Table II's accuracies on the census, as `make paper DEVICE=...` works them out."""
    found = pd.DataFrame({device: _accuracies(device, size) for device in DEVICES})
    found["difference"] = found["cuda"] - found["cpu"]
    for names, seeds in found.groupby(["mechanism", "group", "label"]):
        row = dict(zip(["mechanism", "group", "label"], names, strict=True))
        row |= {key: f"{mean:.3f}" for key, mean in seeds.mean().items()}
        yield row | {"its standard error": f"{seeds['difference'].sem():.3f}"}


def _accuracies(device: str, size: float) -> pd.Series:
    extent = Size() if size == 1 else SIZES["quick"]
    request = Request(named("census"), size=extent, measurements=["accuracy"], device=device)
    with TemporaryDirectory() as folder:
        table = request.answer(None, Runner(Cache(Path(folder)), jobs=8))["scores"]
    tuned = table.query("setting == 'calibrated' and attack == 'paper'")
    tuned = tuned[~tuned["model"].str.endswith("-weighted")]
    return tuned.groupby(["mechanism", "group", "label", "seed"])["accuracy"].max()
