"""Okabe and Ito's palette, which colour-blind readers can tell apart, and shared furniture."""

from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from harmonize.experiments.plan import BASELINES

COLOURS = {
    "none": "#333333",
    "alfr": "#E69F00",
    "uae-pupet": "#0072B2",
    "certified": "#009E73",
    "lookalike": "#CC79A7",
    "private": "#D55E00",
    "utility": "#56B4E9",
} | dict.fromkeys(BASELINES, "#999999")
SPARE = ("#D55E00", "#56B4E9", "#882255", "#999933")  # for outside mechanisms
LABEL_LINES: dict[str, dict[str, Any]] = {
    "private": {"marker": "v", "linestyle": "--"},
    "utility": {"marker": "o", "linestyle": "-"},
}
CHANCE: dict[str, Any] = {"color": "black", "linewidth": 0.8, "linestyle": ":"}
FLOOR: dict[str, Any] = CHANCE | {"linestyle": "--", "label": "true labels beside a row, alone"}
THEME: dict[Any, Any] = {
    "font.size": 9,
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # users' names are text
}


def colours(mechanisms: pd.Series) -> dict[str, str]:
    """The colour of each mechanism, in the order in which they come."""
    outside = sorted(set(mechanisms) - set(COLOURS))
    spare = {name: SPARE[i % len(SPARE)] for i, name in enumerate(outside)}
    return {name: (COLOURS | spare)[name] for name in mechanisms.unique()}


def grid(
    rows: int, columns: int, height: float = 3.0, width: float = 4.2, **shared: Any
) -> tuple[Figure, list]:
    """A figure and its rows of panels."""
    plt.rcParams.update(THEME)
    size = (max(width * columns, 6), height * rows + 0.5)
    figure, axes = plt.subplots(
        rows, columns, figsize=size, squeeze=False, layout="constrained", **shared
    )
    return figure, list(axes)


def panels(
    table: pd.DataFrame, height: float = 3.0, across: int = 0, **options: Any
) -> tuple[Figure, Iterator[tuple[Axes, tuple, pd.DataFrame]]]:
    """A titled panel for each dataset and group, with its key and its rows of the table."""
    cases = table.groupby(["dataset", "group"])
    across = min(across or table.groupby("dataset")["group"].nunique().max(), len(cases), 4)
    figure, _ = grid(-(-len(cases) // across), across, height, **options)
    for ax in figure.axes[len(cases) :]:
        ax.remove()
    for ax, key in zip(figure.axes, cases.groups, strict=True):
        ax.set_title(", ".join(key))
    return figure, ((ax, key, rows) for ax, (key, rows) in zip(figure.axes, cases, strict=True))


def band(ax: Axes, rows: pd.DataFrame, x: str, y: str, colour: str, **line: Any) -> None:
    """The mean over seeds, within one standard deviation."""
    mean, spread = (rows.groupby(x)[y].agg(kind) for kind in ("mean", "std"))
    ax.plot(mean.index, mean, color=colour, **line)
    if len(mean) > 1:
        ax.fill_between(mean.index, mean - spread, mean + spread, color=colour, alpha=0.2, lw=0)
    else:
        ax.vlines(mean.index, mean - spread, mean + spread, color=colour)


def plain_log(ax: Axes) -> None:
    """A logarithmic x axis, labelled in plain numbers."""
    ax.set_xscale("log")
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    ax.xaxis.set_major_formatter("{x:,g}")
    ax.minorticks_off()


def keys(ax: Axes, mechanisms: dict[str, str], labels: Sequence[str] = tuple(LABEL_LINES)) -> None:
    """Legend entries for a figure in which colour is the mechanism and line style the label."""
    for name, colour in mechanisms.items():
        ax.plot([], [], color=colour, linewidth=5, label=name)
    for label in labels:
        ax.plot([], [], color="black", label=f"{label} label", **LABEL_LINES[label])


def finish(figure: Figure, columns: int = 5) -> Figure:
    """One legend below all panels."""
    pairs = (zip(*ax.get_legend_handles_labels(), strict=True) for ax in figure.axes)
    entries = {label: handle for pair in pairs for handle, label in pair}
    figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False
    )
    return figure
