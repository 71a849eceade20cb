"""Which rows fit the mechanisms, and which rows judge them. No person is on both sides."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from harmonize.rows import Array, Labels
from harmonize.study.sample import Sample, join

AUXILIARY_SHARE = 10 / 72  # of a single file, as in the paper
RESERVED_SHARE = 0.3  # of each group, when no rows hold every label
MAX_RESERVED = 40_000  # people; more would barely tighten a certificate

Evidence = Literal["own_rows", "audit_file", "other_groups"]


@dataclass(frozen=True)
class Trial:
    """The rows on which one group's mechanism is judged. All hold that group's labels."""

    evidence: Evidence  # where `target` comes from
    target: Sample  # attacked and scored
    attacker: Sample  # known to the attacker, raw and labelled
    reserved: Sample  # for the certificate: one row a person, never fitted on
    others: dict[str, Array]  # the rows of other groups' public files that the attacks train on


@dataclass(frozen=True)
class Split:
    fitted: dict[str, Sample]
    trials: dict[str, Trial]


def deal(
    rows: Sample, groups: list[str], keep_auxiliary: bool, rng: np.random.Generator
) -> tuple[dict[str, Sample], Sample | None]:
    """Deal the people of one table into equal groups, after setting auxiliary people aside."""
    place = rows.lottery(rng)
    aside = min(round(AUXILIARY_SHARE * rows.people), MAX_RESERVED) if keep_auxiliary else 0
    dealt = {
        name: rows[(place >= aside) & (place % len(groups) == turn)]
        for turn, name in enumerate(groups)
    }
    return dealt, rows[place < aside] if keep_auxiliary else None


def split_rows(
    groups: dict[str, Sample], truth: dict[str, Labels], auxiliary: Sample | None, seed: int
) -> Split:
    """Judge on the best evidence there is: own rows, the audit file, or other groups' rows."""
    rng = np.random.default_rng([seed, 1])
    fitted, known, unknown, trainable = {}, {}, {}, {}
    for name, rows in groups.items():
        place = rows.lottery(rng)
        wanted = min(round(RESERVED_SHARE * rows.people), MAX_RESERVED)
        reserve = wanted if auxiliary is None else 0
        scored = place < reserve // 2
        fitted[name], trainable[name] = rows[place >= reserve], ~scored
        unknown[name], known[name] = rows[scored], rows[~scored & (place < reserve)]

    trials = {}
    for name, rows in groups.items():
        holders = [other for other in groups if name in groups[other].labels]
        evidence: Evidence
        if auxiliary is None:
            evidence = "other_groups"
            target, attacker = (join([part[h] for h in holders]) for part in (unknown, known))
        elif name in truth:
            evidence, attacker = "own_rows", auxiliary
            target = Sample(rows.features, {**rows.labels, name: truth[name]}, rows.persons)
        else:
            evidence, half = "audit_file", auxiliary.lottery(rng) % 2 == 0
            target, attacker = auxiliary[half], auxiliary[~half]
        reserved = join([target, attacker]) if auxiliary is None else auxiliary
        others = {holder: trainable[holder] for holder in holders}
        trials[name] = Trial(evidence, target, attacker, reserved.one_row_a_person(rng), others)
    return Split(fitted, trials)
