"""Whether the rows on which a group is judged can speak for it."""

from dataclasses import dataclass, field, replace

from harmonize.study.inputs import Inputs
from harmonize.study.shift import Shift, disagreements, tell_apart


@dataclass(frozen=True)
class Assumptions:
    """How far the rows behind a group's figures can speak for the group."""

    evidence: str = "own_rows"  # or "audit_file", or "other_groups"
    own_labels: bool = True  # so that the published file itself is counted
    audit_key: str | None = None  # where the study names the group's audit file
    groups: Shift | None = None  # against the groups that hold its labels
    audit_file: Shift | None = None
    disputed: dict[str, str] = field(default_factory=dict)  # the audit file's labels, and why
    repeats: bool = False  # whether some person has several rows
    people_guessed: bool = False  # from the rows, since nothing names them
    unlike_rows: bool = False  # the scored people have more or fewer rows, or may be out of step
    weighted: bool = False  # whether the study has survey weights, which no figure of privacy uses

    @property
    def assumption_fails(self) -> bool:
        borrowed = self.audit_file or (self.groups if self.evidence == "other_groups" else None)
        return bool(self.disputed) or bool(borrowed and borrowed.told_apart)


def basis_of(inputs: Inputs, name: str) -> Assumptions:
    """Compare the group with every set of rows that its figures are borrowed from."""
    groups, evidence = inputs.split.groups, inputs.split.evidence[name]
    group, interests, seed = groups[name], inputs.dataset.interests, inputs.study.seed
    basis = Assumptions(
        repeats=group.people < len(group),
        people_guessed=group.persons is not None and inputs.study.person is None,
        weighted=inputs.dataset.weight is not None,
    )
    if interests[name].own_labels:
        return basis
    each_has = (len(group) / group.people) / (len(evidence.scored) / evidence.scored.people)
    shift = tell_apart(group, inputs.known(name), interests, seed)
    basis = replace(basis, evidence=evidence.source, own_labels=False, groups=shift)
    basis = replace(basis, unlike_rows=not 0.8 < each_has < 1.25)
    if (file := inputs.file_of(name, audit=True)) is None or (audit := evidence.unseen) is None:
        return basis
    disputed = {}
    for holder in groups.values():
        alike = file.key == "audit_file" or holder is group or not shift.told_apart
        for label, how in disagreements(audit, holder, interests, alike, seed):
            disputed[label] = f"{holder.name} disagree about {label!r}, in {how}"
    apart = tell_apart(group, audit, interests, seed)
    return replace(basis, audit_key=file.key, audit_file=apart, disputed=disputed)
