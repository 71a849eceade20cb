"""The report: one HTML page of aggregates, with no script and nothing to fetch."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from harmonize.audit import ATTACKS
from harmonize.data.tables.table import kind_of, number_text
from harmonize.study.overview import notes
from harmonize.study.verdict import round_up

BARS = 6  # for each column
MIN_ROWS = 20  # behind any value that the report names


class Bar(NamedTuple):
    """The share of the rows in one range or category, before and after."""

    label: str
    before: float
    after: float


def compare(raw: pd.DataFrame, released: pd.DataFrame) -> dict[str, list[Bar]]:
    """Coarse distributions of every feature. They name no extreme and no rare category."""
    plots = {}
    for name, after in released.items():
        before = raw[name]
        if before.isna().all() or kind_of(before) != kind_of(after):
            continue
        split = _categories if kind_of(before) == "categorical" else _ranges
        bars = [*split(before, after), Bar("(gap)", before.isna().mean(), after.isna().mean())]
        plots[str(name)] = [bar for bar in bars if bar.before or bar.after]
    return plots


def _categories(before: pd.Series, after: pd.Series) -> list[Bar]:
    sizes = before.value_counts()
    common = sizes.index[sizes >= MIN_ROWS][: BARS - 1].tolist()
    rest = ((column.notna() & ~column.isin(common)).mean() for column in (before, after))
    bars = [Bar(value, (before == value).mean(), (after == value).mean()) for value in common]
    return [*bars, Bar("(other)", *rest)]


def _ranges(before: pd.Series, after: pd.Series) -> list[Bar]:
    known = before.dropna()
    cuts = known.quantile(np.arange(1, BARS) / BARS, interpolation="lower")
    if kind_of(before) == "date":
        edges = {cut: f"{cut:%Y-%m-%d}" for cut in cuts.dt.normalize()}
    else:
        spread = float(cuts.max() - cuts.min()) or abs(float(cuts.max())) or 1.0
        places = 1 - int(np.floor(np.log10(spread)))
        edges = {cut: number_text(cut) for cut in (round(cut, places) for cut in cuts)}
    if len(known) < BARS * MIN_ROWS // 2:
        return [Bar("(any value)", before.notna().mean(), after.notna().mean())]
    texts = list(edges.values())
    labels = [f"≤ {texts[0]}", *(f"{a} to {b}" for a, b in pairwise(texts)), f"> {texts[-1]}"]
    shares = (
        np.diff([0, *((column <= edge).mean() for edge in edges), column.notna().mean()])
        for column in (before, after)
    )
    return [Bar(*bar) for bar in zip(labels, *shares, strict=True)]


def _prose(text: str) -> Markup:
    """Escaped text, with study keys in backticks set as code."""
    return Markup(re.sub(r"`([\w.]+)`", r"<code>\1</code>", str(escape(text))))


def render(audit: Mapping[str, Any], plots: Mapping[str, Mapping[str, list[Bar]]]) -> str:
    """Names and values from the user's files are escaped, so they stay text."""
    templates = Environment(
        loader=PackageLoader("harmonize.study", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "score": "{:.3f}".format,
        "count": "{:,}".format,
        "width": "{:.1%}".format,
        "bound": round_up,
        "prose": _prose,
    }
    page = templates.get_template("report.html")
    return page.render(**audit, plots=plots, notes=notes(audit), known_attacks=ATTACKS)
