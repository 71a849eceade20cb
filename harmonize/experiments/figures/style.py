"""Okabe and Ito's palette, which colour-blind readers can tell apart, and shared furniture."""

from collections.abc import Iterator

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLOURS = {
    "none": "#555555",
    "alfr": "#E69F00",
    "uae-pupet": "#0072B2",
    "certified": "#009E73",
    "baseline": "#A0A0A0",
    "private": "#D55E00",
    "utility": "#56B4E9",
    "unified": "#CC79A7",
}
LINES = {"G1": "-", "G2": "--"}


def grid(rows: int, columns: int, height: float = 3.0, width: float = 4.2) -> tuple[Figure, list]:
    """A figure and its rows of panels."""
    sns.set_theme(style="ticks", context="paper", font_scale=1.1)
    size = (width * columns, height * rows + 0.5)
    figure, axes = plt.subplots(rows, columns, figsize=size, squeeze=False, layout="constrained")
    sns.despine(figure)
    return figure, list(axes)


def panels(
    table: pd.DataFrame, across: str = "group", height: float = 3.0
) -> tuple[Figure, Iterator[tuple[Axes, pd.DataFrame]]]:
    """A titled panel for each dataset and each value of `across`, with its rows of the table."""
    figure, axes = grid(table["dataset"].nunique(), table[across].nunique(), height)

    def each() -> Iterator[tuple[Axes, pd.DataFrame]]:
        flat = (ax for row in axes for ax in row)
        for ax, (key, rows) in zip(flat, table.groupby(["dataset", across]), strict=True):
            ax.set_title(", ".join(key))
            yield ax, rows

    return figure, each()


def band(ax: Axes, rows: pd.DataFrame, x: str, y: str, colour: str, **line: object) -> None:
    """The mean over seeds, within one standard deviation."""
    sns.lineplot(rows, x=x, y=y, errorbar="sd", color=colour, ax=ax, legend=False, **line)


def chance(ax: Axes) -> None:
    ax.axhline(0.5, color="black", linewidth=0.7, linestyle=":", label="chance")


def finish(figure: Figure, columns: int = 5) -> Figure:
    """One legend below all panels."""
    entries = {
        label: handle
        for ax in figure.axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False
    )
    return figure
