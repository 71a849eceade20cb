"""Figures of the mechanisms that have cells: their dials, their cells and their tables."""

import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from harmonize.common.metrics import odds_limits
from harmonize.experiments import views
from harmonize.experiments.figures.style import (
    CHANCE,
    COLOURS,
    band,
    colours,
    finish,
    grid,
    plain_log,
)


def dial(audited: pd.DataFrame, name: str, measure: str) -> Figure:
    """One mechanism's leak (above) and utility (below) as its dial is turned."""
    cases = audited.reset_index().groupby(["dataset", "group"])
    figure, axes = grid(2, len(cases), 2.3, 2.7, sharex=True, sharey="row")
    for top, bottom, (case, rows) in zip(*axes, cases, strict=True):
        colour = COLOURS[rows["mechanism"].iloc[0]]
        bound = {"marker": "v", "markerfacecolor": "white", "linestyle": "--"}
        band(top, rows, "dial", "certificate", colour, label="certificate", **bound)
        band(top, rows, "dial", "exact", colour, marker="o", label="best possible attack")
        top.axhline(rows["floor"].mean(), label="floor", **CHANCE)
        band(bottom, rows, "dial", "delivered", COLOURS["none"], marker="s", label="utility")
        top.set_title(", ".join(case))
        ticks = np.sort(rows["dial"].unique())
        bottom.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        bottom.set_xlabel(name)
    axes[0][0].set_ylabel(f"{measure}, private")
    axes[1][0].set_ylabel(f"{measure}, utility")
    return finish(figure)


def rates(table: pd.DataFrame) -> Figure:
    """One class's share in each view, against the view's size, with a panel for each variant."""
    variants = table.sort_values(["mechanism", "dial"]).groupby(
        ["mechanism", "setting"], sort=False
    )
    figure, [axes] = grid(1, len(variants), 3, 2.7, sharex=True, sharey=True)
    for ax, ((mechanism, _), rows) in zip(axes, variants, strict=True):
        base, odds = rows[["base", "dial"]].iloc[0]
        ax.scatter(rows["people"], rows["rate"], s=12, color=colours(table["mechanism"])[mechanism])
        ax.axhline(base, label="the whole group", **CHANCE)
        ax.set(title=mechanism, xlabel="rows in the view", ylim=(0, 1))
        plain_log(ax)
        if mechanism == "lookalike":
            _, low, high = odds_limits(np.array([base]), odds)[0]
            ax.axhspan(low, high, color="#DDDDDD", zorder=0, label="what odds aims at")
            ax.set_title(f"lookalike, odds = {odds:g}")
    axes[0].set_ylabel("share of one private class")
    return finish(figure)


def densities(table: pd.DataFrame) -> Figure:
    """Two columns of each published table: together (above), and the first alone (below)."""
    mechanisms = views.select(table).groupby("mechanism", sort=False)
    palette, (across, up) = colours(table["mechanism"]), table[["across", "up"]].iloc[0]
    figure, axes = grid(2, len(mechanisms), 2.4, 3.1, sharex=True, sharey="row")
    raw = table[table["mechanism"] == "none"]
    scale = PowerNorm(0.5, 0, 1.5 * raw["percent"].max())
    for top, bottom, (mechanism, rows) in zip(*axes, mechanisms, strict=True):
        shares = rows.pivot_table("percent", "y", "x")
        mesh = top.pcolormesh(shares.columns, shares.index, shares, cmap="Greys", norm=scale)
        top.set_title("raw rows" if mechanism == "none" else mechanism)
        bottom.bar(
            shares.columns, shares.sum(), np.diff(shares.columns)[0], color=palette[mechanism]
        )
        outline = raw.groupby("x")["percent"].sum()
        bottom.step(outline.index, outline, "k", where="mid", linewidth=0.8, label="the raw rows")
        bottom.set_xlabel(across)
        bottom.locator_params("x", nbins=4)
    figure.colorbar(mesh, ax=axes[0][-1], label="percent of rows", extend="max")
    axes[0][0].set_ylabel(up)
    axes[1][0].set_ylabel("percent of rows")
    return finish(figure)


def pictures(rows: dict[str, np.ndarray]) -> Figure:
    """A line of small images under each name."""
    figure, axes = grid(len(rows), len(next(iter(rows.values()))), 0.75, 0.8)
    for line, (name, images) in zip(axes, rows.items(), strict=True):
        for ax, image in zip(line, images, strict=True):
            ax.imshow(image, cmap="Greys")
            ax.set(xticks=[], yticks=[], frame_on=False)
        line[0].set_ylabel(name, rotation=0, ha="right", va="center")
    return figure
