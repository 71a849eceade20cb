"""What the notebooks' figures share: one palette, and a panel for each dataset and group."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure
from seaborn import FacetGrid

# Okabe and Ito's colours, then Tol's: colour-blind readers can tell them apart.
COLOURS = {"none": "#333333", "alfr": "#E69F00", "uae-pupet": "#0072B2", "certified": "#009E73"}
COLOURS |= {"lookalike": "#CC79A7", "fare": "#D55E00", "threshold": "#882255", "drop": "#999933"}
COLOURS |= {"repair": "#44AA99", "microaggregation": "#DDCC77", "leace": "#332288"}
COLOURS |= {"noise": "#56B4E9", "prediction": "#999999"}
SPARE = ("#D55E00", "#882255", "#117733", "#AA4499")  # for outside mechanisms
MEASURES = {"the paper's attack": "#56B4E9", "strongest attack": "#D55E00", "floor": "#777777"}
MEASURES |= {"best possible attack": "#882255", "certificate": "#332288", "utility": "#333333"}
BY_LABEL = {"style": "label", "markers": {"private": "v", "utility": "o"}}
BY_LABEL |= {"dashes": {"private": (4, 2), "utility": ""}}
CHANCE: dict[str, Any] = {"color": "black", "linewidth": 0.8, "linestyle": ":"}

plt.rcParams.update({"font.size": 9, "text.parse_math": False})  # users' names are text


def colours(mechanisms: Iterable[str]) -> dict[str, str]:
    return COLOURS | dict(zip(sorted(set(mechanisms) - set(COLOURS)), cycle(SPARE), strict=False))


def panels(table: pd.DataFrame, across: int = 2, **options: Any) -> dict[str, Any]:
    """Seaborn's arguments for a panel for each dataset and group, coloured by mechanism."""
    data = table.reset_index().assign(panel=lambda rows: rows["dataset"] + ", " + rows["group"])
    order = sorted(set(data["panel"]))
    layout = {"col": "panel", "col_order": order, "col_wrap": min(across, len(order))}
    look = {"palette": colours(data["mechanism"]), "height": 2.8, "aspect": 1.4}
    return {"data": data, **layout, **look, **options}


def finish(grid: FacetGrid, x: str, y: str, across: Any = None, down: Any = None) -> Figure:
    """Name the panels and axes. `across` and `down` give dotted lines, by dataset and group."""
    for levels, line in ((across, plt.Axes.axhline), (down, plt.Axes.axvline)):
        for (dataset, group, *_), level in () if levels is None else levels.items():
            if ax := grid.axes_dict.get(f"{dataset}, {group}"):
                line(ax, level, **CHANCE)
    for ax in (ax for ax in grid.axes.flat if ax.get_xscale() == "log"):
        ax.xaxis.set(major_locator=plt.LogLocator(subs=(1, 3)), major_formatter="{x:,g}")
        ax.minorticks_off()
    return grid.set_titles("{col_name}").set_axis_labels(x, y).figure
