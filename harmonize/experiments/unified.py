"""What section IV-B rejects: one generator for both groups, with four classifiers."""

from collections.abc import Sequence

import numpy as np
import torch

from harmonize.mechanisms.adversarial import GENERATOR, LOG_EVERY, Adversarial
from harmonize.mechanisms.base import Context, FitArguments, Mechanism
from harmonize.rows import Rows
from harmonize.sharing import Sharing


def share_unified(
    studies: Sequence[tuple[Rows, Rows]], mechanism: Adversarial, seeds: Sequence[int]
) -> list[Sharing]:
    """The groups take turns at Algorithm 1, each with as many steps as it would have alone."""
    rngs = [np.random.default_rng(seed) for seed in seeds]
    lessons = [
        [
            _lesson(groups[side], groups[1 - side], s)
            for groups, s in zip(studies, seeds, strict=True)
        ]
        for side in (0, 1)
    ]
    nets = [mechanism.networks(side, rngs) for side in lessons]
    optimizers = [mechanism.optimizers(side) for side in nets]
    for name in GENERATOR:
        nets[1][name], optimizers[1][name] = nets[0][name], optimizers[0][name]
    streams = [mechanism.batches(side, rngs) for side in lessons]
    logs: list[list[torch.Tensor]] = [[], []]
    for step in range(mechanism.steps):
        for side in (0, 1):
            losses = mechanism.update(nets[side], optimizers[side], step, next(streams[side]))
            if step % LOG_EVERY == 0:
                logs[side].append(losses)

    fitted: list[dict[str, Mechanism]] = [{} for _ in seeds]
    for side in (0, 1):
        curves = torch.stack(logs[side], dim=1).cpu().numpy()
        for i, (*_, context) in enumerate(lessons[side]):
            fitted[i][context.own.name] = mechanism.export(nets[side], i, curves[i], context)
    return [Sharing([mechanisms]) for mechanisms in fitted]


def _lesson(own: Rows, other: Rows, seed: int) -> FitArguments:
    labels, context = other.labels[own.name], Context(seed, str(seed).encode(), own, [other])
    return FitArguments(other.features, labels.private, labels.utility, context)
