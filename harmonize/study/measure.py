"""Audit a study's releases, beside the raw rows and with the checks on borrowed evidence."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats.contingency import association

from harmonize.audit.analysts import PAPER_MODELS
from harmonize.audit.attacks import ENOUGH_ROWS
from harmonize.audit.evaluation import Evaluation, evaluate
from harmonize.audit.publishing import Published, own_predictions, releases
from harmonize.audit.release import subsample
from harmonize.audit.statistics import Statistics, compare
from harmonize.common.metrics import counts_of
from harmonize.common.threads import each
from harmonize.core.rows import Rows, join
from harmonize.mechanisms import Mechanism
from harmonize.mechanisms.baselines import Identity
from harmonize.study.evidence import Assumptions, basis_of
from harmonize.study.findings import Finding, Usefulness
from harmonize.study.inputs import Inputs

TIED = 0.3  # Cramér's V between a utility label and a secret


@dataclass(frozen=True)
class Measured:
    """All that is known about one group's release."""

    release: Published
    basis: Assumptions
    secrets: list[Finding]
    utility: Usefulness
    statistics: Statistics


def measure(inputs: Inputs, mechanisms: Mapping[str, Mechanism]) -> dict[str, Measured]:
    released = releases(inputs.split, mechanisms, thorough=True)
    both = {(name, False): release for name, release in released.items()}
    both |= {(name, True): release for name, release in _unprotected(inputs).items()}
    found = evaluate(both, inputs.study.seed)

    def one(name: str) -> Measured:
        ours, raw = found[name, False], found[name, True]
        return _measured(inputs, name, mechanisms[name], released[name], ours, raw)

    return dict(zip(released, each(one, released), strict=True))


def _unprotected(inputs: Inputs) -> dict[str, Published]:
    """The raw rows, under the one attack that has the most rows to learn from."""
    untouched = dict.fromkeys(inputs.split.groups, Identity())
    raw = releases(inputs.split, untouched, ["paper"], PAPER_MODELS)
    for name in (name for name, release in raw.items() if release.others is None):
        target = raw[name].target[subsample(raw[name].target.rows, 2 * ENOUGH_ROWS)]
        predictions = own_predictions(target)
        raw[name] = replace(
            raw[name], target=target, raw=None, attacks=["adaptive"], predictions=predictions
        )
    return raw


def _measured(
    inputs: Inputs,
    name: str,
    mechanism: Mechanism,
    release: Published,
    ours: Evaluation,
    raw: Evaluation,
) -> Measured:
    wanted, basis = inputs.dataset.interests[name], basis_of(inputs, name)
    group = inputs.split.groups[name]
    labels, known = inputs.published_labels(name), inputs.known(name).labels[name]
    secrets = [
        Finding(
            label,
            ours.secrets[index],
            basis,
            ours.attacker_rows * group.people // len(group),
            [label.column for label in labels],
            release.synthetic,
            raw.secrets[index].strongest_attack,
            release.limits[index] if release.limits else None,
        )
        for index, label in enumerate(wanted.secrets)
    ]
    tables = [counts_of(secret, known.utility) for secret in known.secrets]
    ties = [association(table[table.any(1)][:, table.any(0)]) for table in tables]
    utility = Usefulness(
        wanted.utility,
        ours,
        raw,
        constant=np.ptp(np.argmax(np.asarray(release.delivered), axis=1)) == 0,
        known_rows=len(known.utility),
        tied_to=wanted.secrets[np.argmax(ties)].column if max(ties) > TIED else None,
        loosen=mechanism.dial.parameter if mechanism.dial else None,
    )
    strangers = _strangers(inputs, name, basis)
    seed, hidden = inputs.study.seed, inputs.identifying
    statistics = compare(group, release.public, strangers, labels, seed, hidden=hidden)
    return Measured(release, basis, secrets, utility, statistics)


def _strangers(inputs: Inputs, name: str, basis: Assumptions) -> Rows | None:
    """People like the group's, but not in it. Others would make any release look close to it."""
    others = [rows for other, rows in inputs.split.groups.items() if other != name]
    if others and (inputs.dataset.whole or (basis.groups and not basis.groups.told_apart)):
        return join(others)
    return (
        inputs.split.evidence[name].unseen
        if basis.audit_key and not basis.assumption_fails
        else None
    )
