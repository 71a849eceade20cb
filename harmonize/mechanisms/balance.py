"""The convex problem behind balanced cells: who goes to which cell, given the centres.

Rows go to cell j with probability ∝ exp(−(distance to j + Σ_k μ_jk · tilt_k) / τ). A row's tilt,
for published labels d and private class s, is P(d | x) · (η_s(x) − π_ds), so a cell whose tilts
cancel has the private rates of the whole population. The multipliers μ minimize the dual of

    distance − τ · entropy + (stiffness / 2) · Σ (a cell's summed tilt)² / (its mass),

which is strongly convex, the masses being those at the start of the solve. The last term is a χ²
distance, so a small cell may reveal no more than a large one. A greater stiffness leaks less.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.optimize import minimize

from harmonize.rows import Array

CHUNK = 1024  # rows at a time, so that their probabilities stay in the processor's cache


@dataclass(frozen=True)
class Population:
    """Rows as the solver sees them. `joint[i, d, s]` is P(d | x_i) · η_s(x_i)."""

    points: Array
    joint: Array
    tilts: Array
    rates: Array  # π

    @classmethod
    def of(cls, points: Array, published: Array, private: Array) -> Self:
        joint = np.maximum(published[:, :, None] * private[:, None, :], 1e-12)
        total = joint.sum(0, dtype=np.float64)
        rates = (total / total.sum(1, keepdims=True)).astype(np.float32)
        return cls(points, joint, tilts(published, private, rates), rates)


def tilts(published: Array, private: Array, rates: Array) -> Array:
    """P(d | x) · (η_s(x) − π_ds), with one column for each pair (d, s)."""
    values = (published[:, :, None] * (private[:, None, :] - rates)).reshape(len(private), -1)
    return np.where(np.abs(values) < 1e-7, 0, values)  # their products would be slow denormals


def choices(design: Array, coefficients: Array) -> tuple[Array, float]:
    """P(cell | row) for the logits `design @ coefficients`, and the summed log-normalizers."""
    logits = torch.from_numpy(design @ coefficients)
    top = logits.amax(1, keepdim=True)
    weights = logits.sub_(top).clamp_min_(-30).exp_()  # smaller values would be slow denormals
    total = weights.sum(1, keepdim=True)
    return weights.div_(total).numpy(), float((top + total.log()).sum(dtype=torch.float64))


def design_of(points: Array, tilts: Array) -> Array:
    """The columns on which the logits depend linearly."""
    return np.hstack([points, np.ones((len(points), 1), points.dtype), tilts])


def coefficients_of(centres: Array, multipliers: Array, temperature: float) -> Array:
    """The logits' coefficients: −‖point − centre‖² less a row's constant, and −μ."""
    parts = [2 * centres, -np.square(centres).sum(1, keepdims=True), -multipliers]
    return (np.hstack(parts).T / temperature).astype(np.float32, order="C")


def _chunks(design: Array, coefficients: Array) -> Iterator[tuple[slice, Array, float]]:
    for start in range(0, len(design), CHUNK):
        rows = slice(start, start + CHUNK)
        yield rows, *choices(design[rows], coefficients)


def cell_sums(design: Array, coefficients: Array, values: Array) -> tuple[Array, float]:
    """The mean over rows of P(cell | row) · values, and of the log-normalizer."""
    sums, normalizer = np.zeros((values.shape[1], coefficients.shape[1])), 0.0
    for rows, shares, logs in _chunks(design, coefficients):
        sums += values[rows].T @ shares
        normalizer += logs
    return sums.T / len(design), normalizer / len(design)


def gain(joint: Array) -> float:
    """What cells add to the best attack, in accuracy or balanced accuracy, whichever is more.

    `joint[j, d, s]` is the probability of cell j, published labels d and private class s.
    """
    balanced = joint / np.maximum(joint.sum((0, 1)), 1e-12) / joint.shape[2]
    return max(float(p.max(2).sum() - p.sum(0).max(1).sum()) for p in (joint, balanced))


class Cells:
    """Centres and multipliers, improved in turns."""

    def __init__(self, centres: Array, tilt_columns: int, temperature: float) -> None:
        self.centres, self.temperature = centres, temperature
        self.multipliers = np.zeros((len(centres), tilt_columns))

    @property
    def coefficients(self) -> Array:
        return coefficients_of(self.centres, self.multipliers, self.temperature)

    def keep(self, cells: Array) -> None:
        """Drop the other cells. Their rows move to the best that remain."""
        self.centres, self.multipliers = self.centres[cells], self.multipliers[cells]

    def contents(self, people: Population) -> tuple[Array, Array]:
        """Each cell's mean point, and its probability jointly with d and s."""
        values = np.hstack([people.points, people.joint.reshape(len(people.joint), -1)])
        sums, _ = cell_sums(design_of(people.points, people.tilts), self.coefficients, values)
        points, joint = np.split(sums, [people.points.shape[1]], axis=1)
        return points / joint.sum(1, keepdims=True), joint.reshape(-1, *people.rates.shape)

    def revive(self, sizes: Array, least: float, rng: np.random.Generator) -> None:
        """Move each cell that is smaller than `least` next to one of the largest, to split it."""
        small = np.flatnonzero(sizes < least)[: len(sizes) // 4]
        large = np.argsort(-sizes)[: len(small)]
        nudge = rng.normal(0, 0.01, self.centres[large].shape)
        self.centres[small], self.multipliers[small] = (
            self.centres[large] + nudge,
            self.multipliers[large],
        )

    def balance(
        self, people: Population, stiffness: float, iterations: int, tolerance: float
    ) -> bool:
        """Solve for the multipliers by L-BFGS, and say whether that converged.

        It has when all cells together miss the optimum by a probability mass of `tolerance`.
        """
        design = design_of(people.points, people.tilts)
        count = len(self.centres)
        published = people.joint.sum(2)
        mass, curvature = np.zeros((count, len(people.rates))), np.zeros_like(self.multipliers)
        for rows, shares, _ in _chunks(design, self.coefficients):
            mass += shares.T @ published[rows]
            curvature += (shares * (1 - shares)).T @ np.square(people.tilts[rows])
        expected = (mass[:, :, None] * people.rates).reshape(count, -1)
        softness = (expected + 1) / len(design) / stiffness
        # The solver works on μ / scale, in which the dual's curvature is about 1 on every axis.
        scale = (softness + 2 * curvature / len(design) / self.temperature) ** -0.5
        residual = np.inf

        def dual(scaled: Array) -> tuple[float, Array]:
            nonlocal residual
            mu = scaled.reshape(count, -1) * scale
            coefficients = coefficients_of(self.centres, mu, self.temperature)
            imbalance, normalizer = cell_sums(design, coefficients, people.tilts)
            value = self.temperature * normalizer + (softness * mu**2).sum() / 2
            gradient = softness * mu - imbalance
            residual = np.abs(gradient).sum() / 2
            return value, (gradient * scale).ravel()

        def stop(_: Array) -> None:
            if residual <= tolerance:
                raise StopIteration

        options = {"maxiter": iterations, "ftol": 0, "gtol": 0, "maxls": 8, "maxcor": 30}
        start = (self.multipliers / scale).ravel()
        result = minimize(dual, start, jac=True, method="L-BFGS-B", options=options, callback=stop)
        self.multipliers = result.x.reshape(count, -1) * scale
        return bool(np.abs(result.jac / scale.ravel()).sum() / 2 <= tolerance)
