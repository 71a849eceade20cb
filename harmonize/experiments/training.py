"""Tasks that train: the sharing loop for a block of seeds, and the record of how it went."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from harmonize.audit.analysts import round_scorer
from harmonize.core.adversarial import GENERATOR, LOG_EVERY, Adversarial
from harmonize.core.mechanism import Context, FitArguments, Mechanism
from harmonize.core.rows import Rows
from harmonize.core.sharing import Sharing, share_many
from harmonize.data.dataset import Dataset
from harmonize.data.split import split
from harmonize.mechanisms.reuse import reusing

Fitted = Mapping[tuple[str, str], Sharing]  # by mechanism and setting
Tables = dict[str, pd.DataFrame]


def fit(
    dataset: Dataset, mechanism: Mechanism, seeds: Sequence[int], validate: bool = False
) -> dict[int, Sharing]:
    """Algorithm 2, for each seed."""
    studies = [list(split(dataset, seed).groups.values()) for seed in seeds]
    found = share_many(studies, mechanism, seeds, validate=validate, scorer=round_scorer)
    return dict(zip(seeds, found, strict=True))


def fit_together(dataset: Dataset, seed: int, mechanisms: Mapping[Any, Mechanism]) -> Fitted:
    """Several mechanisms on one seed. Work that they have in common is done once."""
    with reusing():
        return {name: fit(dataset, each, [seed])[seed] for name, each in mechanisms.items()}


def fit_unified(
    dataset: Dataset, mechanism: Adversarial, seeds: Sequence[int]
) -> dict[int, Sharing]:
    """What section IV-B rejects: one generator for two groups, with four classifiers.

    The groups take turns at Algorithm 1, each with as many steps as it would have alone.
    """
    rngs = [np.random.default_rng(seed) for seed in seeds]
    studies = {seed: list(split(dataset, seed).groups.values()) for seed in seeds}
    sides = [[_arguments(g[i], g[1 - i], seed) for seed, g in studies.items()] for i in (0, 1)]
    nets = [mechanism.networks(side, rngs) for side in sides]
    nets[1] |= {name: nets[0][name] for name in GENERATOR}
    loops = [mechanism.train(nets[i], mechanism.batches(sides[i], rngs)) for i in (0, 1)]
    losses = list(zip(*zip(*loops, strict=True), strict=True))  # a step of each loop in turn
    copies = zip(*map(mechanism.export, nets, losses, sides), strict=True)
    return {
        seed: Sharing([dict(zip(dataset.interests, pair, strict=True))])
        for seed, pair in zip(seeds, copies, strict=True)
    }


def _arguments(own: Rows, other: Rows, seed: int) -> FitArguments:
    labels, context = other.labels[own.name], Context(seed, str(seed).encode(), own, [other])
    return FitArguments(other.features, labels.private, labels.utility, context)


def history(fitted: Fitted) -> Tables:
    """Each round's validation scores, and the first round's loss curves."""
    rounds, losses = [pd.DataFrame()], [pd.DataFrame()]
    for (mechanism, setting), sharing in fitted.items():
        names = {"mechanism": mechanism, "setting": setting}
        if not sharing.history.empty:
            chosen = sharing.history["round"] == sharing.round
            rounds.append(sharing.history.assign(chosen=chosen, **names))
        for group, copy in sharing.rounds[0].items():
            if isinstance(copy, Adversarial):
                curves = pd.DataFrame(copy.losses_, columns=["C", "l_p", "l_u"])
                losses.append(curves.assign(step=LOG_EVERY * curves.index, group=group, **names))
    return {"rounds": pd.concat(rounds), "losses": pd.concat(losses)}
