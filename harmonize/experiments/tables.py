"""Tables and figures in words, as readers see them, with the paper's values beside ours."""

import re
from collections.abc import Callable, Mapping, Sequence

import pandas as pd

from harmonize.experiments import paper, views
from harmonize.experiments.plan import BASELINES, HEADLINE, TUNED
from harmonize.experiments.views import VARIANT

Cell = Callable[[pd.Series], str]
USERS_TEXT = ["dataset", "mechanism", "group", "column", "warning"]


def plain(values: pd.Series) -> str:
    return "" if values.isna().all() else f"{values.mean():.3f}"


def with_deviation(values: pd.Series) -> str:
    return plain(values) + (f" ± {values.std():.3f}" if values.count() > 1 else "")


def with_interval(values: pd.Series) -> str:
    return plain(values) + (f" ± {views.margin(values):.3f}" if values.count() > 1 else "")


def with_worst(values: pd.Series) -> str:
    """For leaks, where the highest is the worst."""
    return plain(values) + (f" ({values.max():.3f})" if values.count() > 1 else "")


def span(values: pd.Series | pd.DataFrame, digits: int = 3) -> str:
    """The range of some values, in words."""
    if values.isna().all(axis=None):
        return "(not measured)"
    low, high = (f"{v:.{digits}f}" for v in (values.min(axis=None), values.max(axis=None)))
    joint = " to " if low.startswith("-") else "–"
    return low if low == high else f"{low}{joint}{high}"


def by_variant(table: pd.DataFrame, cell: Cell = with_deviation) -> pd.DataFrame:
    """A row for each mechanism and setting, and a column for each group and score."""
    seeds = table.reset_index().groupby(VARIANT, sort=False)["seed"].nunique().astype(str)
    wide = {
        f"{group} {column}": rows[column].groupby(VARIANT, sort=False).agg(cell)
        for group, rows in table.groupby("group")
        for column in table
    }
    return pd.DataFrame({"seeds": seeds, **wide}, seeds.index).fillna("").reset_index()


def by_release(
    table: pd.DataFrame, columns: Mapping[str, str], worst: bool = False
) -> pd.DataFrame:
    """A row for each variant and group. `columns` gives headings; one with no value is left out.

    `worst` puts the worst seed in brackets after the mean of each leak and bound.
    """
    grouped = table.groupby([*VARIANT, "group"], sort=False)
    leaks = ("strongest", "above_floor", "exact", "certificate", "furthest_view") if worst else ()
    cells = {
        heading: grouped[column].agg(with_worst if column in leaks else plain)
        for column, heading in columns.items()
        if column in table and table[column].notna().any()
    }
    return pd.DataFrame({"seeds": grouped.size().astype(str), **cells}).reset_index()


def by_measure(table: pd.DataFrame, measures: Mapping[str, str]) -> pd.DataFrame:
    """A row for each measure, and the groups' means under each dataset and mechanism."""
    cells = table.groupby(["dataset", "mechanism", "group"])[list(measures)].agg(plain)
    wide = cells.groupby(["dataset", "mechanism"]).agg(lambda each: " / ".join(filter(None, each)))
    wide.index = wide.index.map(", ".join)
    return wide.rename(columns=measures).T.reset_index(names="measure")


def labels(balance: pd.DataFrame) -> pd.DataFrame:
    """Each group's labels, and what guessing scores on them."""
    table = balance.groupby(["dataset", "group", "label", "column"], as_index=False).agg(
        rows=("rows", "median"), classes=("classes", "max"), guessing=("majority", plain)
    )
    return table.assign(rows=table["rows"].map("{:,.0f}".format)).astype(str)


def warnings(releases: pd.DataFrame) -> pd.DataFrame:
    """How many fits of each variant warned of something, and the first warning."""
    warned = releases.dropna(subset="warnings").groupby([*VARIANT, "group"], as_index=False)
    return warned.agg(seeds=("seed", "size"), warning=("warnings", "first")).astype(str)


def weights(datasets: Sequence[str], calibration: pd.DataFrame) -> list[str]:
    """The weights of each setting, in words."""
    found = {"`literal`": paper.WEIGHTS}
    found |= {f"`calibrated`, on {name}": TUNED[name] for name in datasets if name in TUNED}
    for row in calibration[calibration["chosen"]].itertuples() if len(calibration) else ():
        found[f"`calibrated` {row.mechanism}, on {text(row.dataset)}"] = {"lambda_p": row.lambda_p}
    symbols = {"alpha": "α", "lambda_u": "λu", "lambda_p": "λp"}
    return [
        f"{name}: {', '.join(f'{symbols[k]} = {v:g}' for k, v in values.items())}."
        for name, values in found.items()
    ]


def findings(audited: pd.DataFrame, balanced: bool) -> list[str]:
    """A sentence for each mechanism but the baselines, in means over the seeds."""
    mean = views.means(views.select(audited)).query(f"mechanism not in {BASELINES}")
    lines = [
        f"- `{name}`: the paper's attack {span(part['paper'])}, the strongest "
        f"{span(part['strongest'])}, utility {span(part['utility'])}."
        for name, part in mean.groupby("mechanism", sort=False)
    ]
    measure = "balanced accuracy" if balanced else "accuracy"
    return [f"Mean {measure}, where guessing scores {span(mean['majority'])}:", "\n".join(lines)]


def beside_paper(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """Put the paper's row above each mechanism's rows, where it has one."""
    blocks = []
    for (dataset, mechanism), rows in ours.groupby(["dataset", "mechanism"], sort=False):
        if (dataset, mechanism) in theirs.index:
            values = {" ".join(k): f"*{v:.2f}*" for k, v in theirs.loc[dataset, mechanism].items()}
            names = {"dataset": dataset, "mechanism": mechanism, "setting": "*the paper's*"}
            blocks.append(pd.DataFrame([names | values]))
        blocks.append(rows)
    return pd.concat(blocks, ignore_index=True)[ours.columns].fillna("")


def table_ii(scores: pd.DataFrame, balance: pd.DataFrame, balanced: bool = False) -> pd.DataFrame:
    """The best analyst's scores, under a row for what guessing scores."""
    metric = "balanced_accuracy" if balanced else "accuracy"
    ours = by_variant(views.select(views.best(scores, metric=metric), HEADLINE))
    guess = views.chance(balance, balanced).unstack("group").map("{:.3f}".format, "ignore")
    guess.columns = [f"{group} {label}" for label, group in guess.columns]
    guess = guess.reset_index().assign(mechanism="(guessing)")
    rows = pd.concat([guess, ours if balanced else beside_paper(ours, paper.TABLE_II)])
    return rows.sort_values("dataset", kind="stable")[ours.columns].fillna("")


def table_iii(tradeoffs: pd.DataFrame) -> pd.DataFrame:
    return beside_paper(by_variant(views.select(tradeoffs, HEADLINE), plain), paper.TABLE_III)


def text(words: str) -> str:
    """A user's words, which Markdown must show as they are."""
    return re.sub(r"[&<>|*`$\[\]\\\n]|\b_|_\b", lambda found: f"&#{ord(found[0])};", words)


def markdown(table: pd.DataFrame) -> str:
    safe = {name: table[name].map(text) for name in USERS_TEXT if name in table}
    return table.assign(**safe).to_markdown(index=False, disable_numparse=True) + "\n"


def csv(table: pd.DataFrame) -> str:
    """With no cell that a spreadsheet would run as a formula."""
    safe = _unmarked(table).replace(r"^([=+@]|-(?![\d.]+( |$)))", r"'\1", regex=True)
    return safe.to_csv(index=False, lineterminator="\n")


def latex(table: pd.DataFrame) -> str:
    symbols = {"±": r"$\pm$", "≤": r"$\le$", "≥": r"$\ge$", "λ": r"$\lambda$", "×": r"$\times$"}
    found = _unmarked(table).to_latex(index=False, escape=True)
    return found.translate(str.maketrans(symbols)).replace("–", "--")


def _unmarked(table: pd.DataFrame) -> pd.DataFrame:
    """Without Markdown's emphasis."""
    ours = [name for name in table if name not in USERS_TEXT]
    return table.astype(str).replace(dict.fromkeys(ours, r"[*`]"), "", regex=True)


def fill(page: str, blocks: Mapping[str, str]) -> str:
    """Write each block into `page`, between `<!-- its name -->` and `<!-- end -->`."""
    pattern = re.compile(rf"<!-- ({'|'.join(blocks)}) -->\n.*?<!-- end -->", re.DOTALL)
    return pattern.sub(lambda found: f"<!-- {found[1]} -->\n{blocks[found[1]]}<!-- end -->", page)
