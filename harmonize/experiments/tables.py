"""Tables as readers see them: text cells, with the paper's values beside ours."""

import re
from collections.abc import Callable, Mapping

import pandas as pd

from harmonize.experiments import paper, views
from harmonize.experiments.views import ARM

ADVERSARIAL = ("alfr", "uae-pupet")
CALIBRATED = [(name, "calibrated") for name in ADVERSARIAL]
LITERAL = [(name, "literal") for name in ADVERSARIAL]
RAW, CERTIFIED = ("none", "default"), ("certified", "default")
REPLICATED = [RAW, LITERAL[0], CALIBRATED[0], LITERAL[1], CALIBRATED[1]]
BASELINES = [(name, "default") for name in ("noise", "drop", "leace", "prediction")]


def with_deviation(values: pd.Series) -> str:
    return f"{values.mean():.3f}" + (f" ± {values.std():.3f}" if len(values) > 1 else "")


def with_interval(values: pd.Series) -> str:
    return f"{values.mean():.3f}" + (f" ± {views.margin(values):.3f}" if len(values) > 1 else "")


def plain(values: pd.Series) -> str:
    digits = 0 if pd.api.types.is_integer_dtype(values) else 3
    return "" if values.isna().all() else f"{values.mean():.{digits}f}"


def by_arm(table: pd.DataFrame, cell: Callable[[pd.Series], str] = with_deviation) -> pd.DataFrame:
    """A row for each arm, and a column for each group and score."""
    wide = {
        f"{group} {column}": table.xs(group, level="group")[column]
        .groupby(ARM, sort=False)
        .agg(cell)
        for group in ("G1", "G2")
        for column in table
    }
    seeds = table.xs("G1", level="group").groupby(ARM, sort=False).size().astype(str)
    return pd.DataFrame({"seeds": seeds, **wide}).reset_index()


def by_release(table: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    """A row for each arm and group. `columns` gives headings; `strongest` has an interval."""
    grouped = table.groupby([*ARM, "group"], sort=False)
    cells = {
        heading: grouped[column].agg(with_interval if column == "strongest" else plain)
        for column, heading in columns.items()
    }
    return pd.DataFrame({"seeds": grouped.size().astype(str), **cells}).reset_index()


def beside_paper(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """Put the paper's row above each mechanism's rows."""
    blocks = []
    for (dataset, mechanism), rows in ours.groupby(["dataset", "mechanism"], sort=False):
        values = {" ".join(k): f"*{v:.2f}*" for k, v in theirs.loc[dataset, mechanism].items()}
        names = {"dataset": dataset, "mechanism": mechanism, "setting": "*the paper's*"}
        blocks += [pd.DataFrame([names | {"seeds": ""} | values]), rows]
    return pd.concat(blocks, ignore_index=True)


def table_ii(
    scores: pd.DataFrame, cell: Callable[[pd.Series], str] = with_deviation
) -> pd.DataFrame:
    ours = by_arm(views.select(views.best(scores), REPLICATED), cell)
    return beside_paper(ours, paper.TABLE_II)


def table_iii(scores: pd.DataFrame) -> pd.DataFrame:
    ours = by_arm(views.select(views.tradeoffs(scores), REPLICATED), plain)
    return beside_paper(ours, paper.TABLE_III)


def headline(audited: pd.DataFrame) -> pd.DataFrame:
    """The tuned mechanisms under the paper's attack and under the strongest."""
    columns = {
        "utility": "utility",
        "paper": "paper's attack",
        "strongest": "strongest attack",
        "labels_only": "floor",
        "certificate": "certificate",
    }
    return by_release(views.select(audited, [*CALIBRATED, CERTIFIED]), columns)


def markdown(table: pd.DataFrame) -> str:
    return table.to_markdown(index=False, disable_numparse=True) + "\n"


def latex(table: pd.DataFrame) -> str:
    symbols = {"±": r"$\pm$", "≤": r"$\le$", "≥": r"$\ge$", "λ": r"$\lambda$", "×": r"$\times$"}
    text = unmarked(table).to_latex(index=False, escape=True)
    return text.translate(str.maketrans(symbols)).replace("–", "--")


def unmarked(table: pd.DataFrame) -> pd.DataFrame:
    """Without Markdown's emphasis."""
    return table.astype(str).replace(r"[*`]", "", regex=True)


def fill(text: str, blocks: Mapping[str, str]) -> str:
    """Write each block into `text`, between `<!-- its name -->` and `<!-- end -->`."""
    pattern = re.compile(rf"<!-- ({'|'.join(blocks)}) -->\n.*?<!-- end -->", re.DOTALL)
    return pattern.sub(lambda found: f"<!-- {found[1]} -->\n{blocks[found[1]]}<!-- end -->", text)
