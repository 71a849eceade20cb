"""Feed-forward classifiers, fitted as a stack: the neural analyst, and posteriors for cells."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.special import softmax

from harmonize.data.groups import Array
from harmonize.mechanisms.networks import Stack, batches, cross_entropy, run

HIDDEN = (64, 64)
BATCH = 256
RATE = 0.01
STEPS = (300, 3000)  # the fewest and the most, whatever the number of rows
CHECKS = 12


def fit_classifiers(
    features: Sequence[Array],
    labels: Sequence[Array],
    classes: int,
    seed: int,
    weights: Sequence[Array] | None = None,
    epochs: int = 12,
) -> list[Array]:
    """Fit one network for each table, all of one shape, and export them.

    Each keeps the weights that had the lowest log-loss on a tenth of its rows, which keeps its
    probabilities calibrated.
    """
    rows, columns = features[0].shape
    weights = weights or [np.ones(rows)] * len(features)
    held, kept = np.split(np.random.default_rng(seed).permutation(rows), [min(rows // 10, 5000)])
    rngs = [np.random.default_rng([seed, 1]) for _ in features]

    def part(index: Array) -> list[list[Array]]:
        typed = zip((features, labels, weights), ("f4", "i8", "f4"), strict=True)
        return [[array[index].astype(kind) for array in arrays] for arrays, kind in typed]

    def loss(x: torch.Tensor, y: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        return (cross_entropy(stack(x), y) * w).mean(1)

    stack = Stack.fresh((columns, *HIDDEN, classes), rngs)
    optimizer = torch.optim.AdamW([stack.weights.requires_grad_()], weight_decay=0.03, fused=True)
    steps = int(np.clip(epochs * rows // BATCH, *STEPS))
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


def fit_posterior(features: Array, labels: Array, seed: int) -> Array:
    """One classifier, trained for longer, whose probabilities are to be relied on."""
    return fit_classifiers([features], [labels], int(labels.max()) + 1, seed, epochs=14)[0]


def probabilities(network: Array, features: Array) -> Array:
    """Class probabilities, shaped (rows, classes)."""
    return softmax(run(network, features), axis=1)
