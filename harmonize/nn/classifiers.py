"""Feed-forward classifiers, fitted as a stack: the neural analyst, and posteriors for cells."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import torch
from scipy.special import softmax

from harmonize.nn.networks import Stack, batches, cross_entropy, run
from harmonize.rows import Array

HIDDEN = (64, 64)
BATCH = 512
RATE = 0.015
STEPS = (200, 2000)  # the fewest and the most, whatever the number of rows
EPOCHS = 12
CHECKS = 12


def fit_classifiers(
    features: Sequence[Array],
    labels: Sequence[Array],
    seed: int,
    weights: Sequence[Array | None] = (),
) -> list[Array]:
    """Fit and export one network for each table. Tables of one shape are trained as a stack."""
    filled = [np.ones(len(y)) if w is None else w for y, w in zip_longest(labels, weights)]
    shapes = defaultdict(list)
    for i, (x, y) in enumerate(zip(features, labels, strict=True)):
        shapes[x.shape, int(y.max()) + 1].append(i)
    networks: dict[int, Array] = {}
    for (_, classes), members in shapes.items():
        picked = [[arrays[i] for i in members] for arrays in (features, labels, filled)]
        networks.update(zip(members, _fit_stack(picked, classes, seed), strict=True))
    return [networks[i] for i in range(len(features))]


def _fit_stack(tables: Sequence[Sequence[Array]], classes: int, seed: int) -> list[Array]:
    """Each copy keeps the weights with the lowest log-loss on a tenth of its rows.

    That keeps its probabilities calibrated. `tables` holds the features, labels and row weights.
    """
    rows, columns = tables[0][0].shape
    held, kept = np.split(np.random.default_rng(seed).permutation(rows), [min(rows // 10, 5000)])
    rngs = [np.random.default_rng([seed, 1]) for _ in tables[0]]

    def part(index: Array) -> list[list[Array]]:
        typed = zip(tables, ("f4", "i8", "f4"), strict=True)
        return [[array[index].astype(kind) for array in arrays] for arrays, kind in typed]

    def loss(x: torch.Tensor, y: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        return (cross_entropy(stack(x), y) * w).mean(1)

    stack = Stack.fresh((columns, *HIDDEN, classes), rngs)
    optimizer = torch.optim.AdamW([stack.weights.requires_grad_()], weight_decay=0.03, fused=True)
    steps = int(np.clip(EPOCHS * rows // BATCH, *STEPS))
    checks = {*np.linspace(0, steps, CHECKS + 1, dtype=int)[1:], 8, 16, 32, 64}
    validation = next(batches(part(held if len(held) > 4 else kept), rows, rngs))
    best, lowest = stack.weights.detach().clone(), torch.full((len(rngs),), torch.inf)
    for step, batch in zip(range(1, steps + 1), batches(part(kept), BATCH, rngs), strict=False):
        optimizer.param_groups[0]["lr"] = RATE * min(step / 20, 1 - (step - 1) / steps)
        optimizer.zero_grad()
        loss(*batch).sum().backward()
        optimizer.step()
        if step in checks:
            with torch.no_grad():
                now = loss(*validation)
                best[now < lowest] = stack.weights[now < lowest]
                lowest = torch.fmin(now, lowest)
    return [Stack(stack.sizes, best).export(copy) for copy in range(len(rngs))]


def probabilities(network: Array, features: Array) -> Array:
    """Class probabilities, shaped (rows, classes)."""
    return softmax(run(network, features), axis=1)
