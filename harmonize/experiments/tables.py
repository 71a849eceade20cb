"""Numbers as readers see them: cells, layouts that several notebooks use, and file formats."""

import re
from collections.abc import Callable, Mapping

import pandas as pd

from harmonize.experiments.views import CASE, VARIANT

LEAKS = ("strongest", "above_floor", "exact", "certificate", "furthest_view")
USERS_TEXT = ["dataset", "mechanism", "group", "column", "warning"]


def plain(values: pd.Series) -> str:
    return "" if values.isna().all() else f"{values.mean():.3f}"


def with_deviation(values: pd.Series) -> str:
    return plain(values) + (f" ± {values.std():.3f}" if values.count() > 1 else "")


def with_worst(values: pd.Series) -> str:
    return plain(values) + (f" ({values.max():.3f})" if values.count() > 1 else "")


def span(values: pd.Series | pd.DataFrame, digits: int = 3) -> str:
    """The range of some values, in words."""
    if values.isna().all(axis=None):
        return "(not measured)"
    low, high = (f"{v:.{digits}f}" for v in (values.min(axis=None), values.max(axis=None)))
    joint = " to " if low.startswith("-") else "–"
    return low if low == high else f"{low}{joint}{high}"


def by_variant(table: pd.DataFrame, cell: Callable = with_deviation) -> pd.DataFrame:
    """A row for each mechanism and setting, and a column for each group and score."""
    seeds = table.reset_index().groupby(VARIANT, sort=False)["seed"].nunique().astype(str)
    wide = {
        f"{group} {column}": rows[column].groupby(VARIANT, sort=False).agg(cell)
        for group, rows in table.groupby("group")
        for column in table
    }
    return pd.DataFrame({"seeds": seeds, **wide}, seeds.index).fillna("").reset_index()


def by_release(table: pd.DataFrame, headings: Mapping[str, str]) -> pd.DataFrame:
    """Means for each variant and group, and each leak's worst seed. Empty columns are left out."""
    seeds, cells = table.groupby(CASE, sort=False), {}
    for column in table[list(headings)].dropna(axis=1, how="all"):
        cells[headings[column]] = seeds[column].agg(with_worst if column in LEAKS else plain)
        if column == "certificate":  # it says nothing unless it is below the raw rows' leak
            cells[headings[column]][seeds[column].mean() >= seeds["raw"].mean()] += ", empty"
    return pd.DataFrame({"seeds": seeds.size().astype(str), **cells}).reset_index()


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
