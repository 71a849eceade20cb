"""What a release is good for, and what to do where it or its evidence falls short."""

from collections.abc import Iterator
from math import ceil, pi, sqrt

from harmonize.audit.evaluation import Skill
from harmonize.study.evidence import Assumptions
from harmonize.study.findings import Finding, Usefulness
from harmonize.study.shift import Shift
from harmonize.study.verdict import DOUBT, FEW_CLASS_ROWS, MARGIN

FEW_KNOWN_ROWS = 1000


def raw_skill(u: Usefulness) -> Skill | None:
    return (u.raw.utility.analyst or u.raw.utility.delivered) if u.raw else None


def utility(u: Usefulness) -> str:
    ours, raw = u.released.utility, raw_skill(u)
    if (delivered := ours.delivered) is None:
        return ""
    text = f"{u.label.column!r} is predicted with an accuracy of {_skill(delivered)}"
    text += f", against {_skill(raw)} from the raw rows and" if raw else ", against"
    text += f" {ours.majority.plain:.3f} by guessing."
    if ours.analyst:
        text += f" An analyst with the public files alone gets {_skill(ours.analyst)}."
    elif raw:
        text += " These people's labels also taught the mechanism, so later rows may do worse."
    if u.constant and delivered.auroc > 0.5 + MARGIN:
        text += (
            " The likeliest class is the same for everyone, so rank people by the probabilities: "
            f"cut at their average, they give a balanced accuracy of {delivered.weighted:.3f}."
        )
    return text if raw is None else text + _loss(u, delivered.auroc - 0.5, raw.auroc - 0.5)


def _skill(skill: Skill) -> str:
    return f"{skill.plain:.3f} (balanced {skill.balanced:.3f}, AUROC {skill.auroc:.3f})"


def _loss(u: Usefulness, edge: float, raw_edge: float) -> str:
    if raw_edge < DOUBT:
        return " Even the raw features hardly predict it: add features that do."
    if edge > raw_edge / 2:
        return ""
    lost = " That is no better than chance" if edge < MARGIN else " Most of the utility is lost"
    loosen = f"Loosen `{u.loosen}`" if u.loosen else "Change `parameters`"
    if u.tied_to:
        return (
            f"{lost}, because it closely follows the secret {u.tied_to!r}, and hiding one hides "
            f"the other. {loosen} only if you accept the leak, or choose another label."
        )
    if u.known_rows < FEW_KNOWN_ROWS:
        return f"{lost}: {u.known_rows:,} labelled rows are too few to learn it from. Add rows."
    return (
        f"{lost}: the mechanism removes what predicts it. {loosen} if you accept more leakage, "
        "or pool its rare classes with `one_of`."
    )


def cautions(name: str, basis: Assumptions, findings: list[Finding], views: int) -> Iterator[str]:
    """What limits the worth of one group's figures. `views` counts its cells, with their labels."""
    for label, how in basis.disputed.items():
        yield (
            f"`{basis.audit_key}` and {how}. So it certifies nothing for {name}. Check that "
            f"{label!r} was merged onto the right rows, and is coded alike."
        )
    fails = (
        "The certificate and the audit's estimates assume one population, so the real leak may be "
        f"larger. About {_rows_to_settle(views):,} labelled people from this group's own "
        f"population would settle it to within about {DOUBT}"
    )
    key = f"groups.{name}.audit_file"
    if basis.groups and basis.groups.told_apart:
        effect = "The mechanism learned from people unlike its own."
        if basis.evidence == "other_groups":
            effect = f"{fails}: give them as `{key}`."
        yield f"Group {name} {_differs(basis.groups, 'the groups that hold its labels')} {effect}"
    if basis.audit_file and basis.audit_file.told_apart:
        place = (
            "put them in that file's place" if basis.audit_key == key else f"give them as `{key}`"
        )
        differs = _differs(basis.audit_file, f"the rows of `{basis.audit_key}`")
        yield f"Group {name} {differs} {fails}: {place}."
    who = f"Group {name}" if name else "The release"
    for f in findings:
        if f.secret.rarest_class_rows < FEW_CLASS_ROWS:
            yield (
                f"{who}: the rarest class of {f.label.column!r} has "
                f"{f.secret.rarest_class_rows} rows in the audit, too few to say how well it is "
                "hidden."
            )
    if len(findings) > 1:
        yield f"{who}: each secret is judged on its own. Their combinations are not covered."


def _differs(shift: Shift, others: str) -> str:
    columns = ", ".join(map(repr, shift.columns))
    where = f" They differ most in {columns}." if columns else ""
    return f"can be told apart from {others} (AUROC {shift.auroc:.2f}, where 0.5 is alike).{where}"


def _rows_to_settle(views: int) -> int:
    """On n rows a certificate exceeds the truth by about (√(views / 2π) + 1.25) / √n."""
    return 1000 * ceil(((sqrt(max(views, 20) / (2 * pi)) + 1.25) / DOUBT) ** 2 / 1000)
