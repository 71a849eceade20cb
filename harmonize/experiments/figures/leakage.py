"""Figures of the audit: what leaks, at what cost to the attacker, and what could be had at best."""

import pandas as pd
from matplotlib.figure import Figure

from harmonize.experiments import paper, views
from harmonize.experiments.figures.style import (
    CHANCE,
    FLOOR,
    band,
    colours,
    finish,
    keys,
    panels,
    plain_log,
)
from harmonize.experiments.plan import BASELINES

MARKS = {  # a column's marker, whether it is filled, and its name
    "paper": ("o", False, "the paper's attack"),
    "strongest": ("o", True, "the strongest attack"),
    "certificate": ("<", False, "certificate (95% bound, one row)"),
}


def headline(audited: pd.DataFrame, measure: str = "accuracy") -> Figure:
    """Each mechanism under the paper's attack and the strongest, and its certificate."""
    table = views.select(audited).reset_index().query(f"mechanism not in {BASELINES}")
    palette = colours(table["mechanism"])
    figure, each = panels(table, 0.9 + 0.33 * len(palette), 4, width=2.7, sharey=True)
    for ax, _, rows in each:
        for y, (mechanism, colour) in enumerate(palette.items()):
            part = rows[rows["mechanism"] == mechanism]
            ax.plot(part[["paper", "strongest"]].mean(), [y, y], color=colour, lw=2, zorder=1)
            for column, (marker, filled, _) in MARKS.items():
                ax.errorbar(
                    part[column].mean(), y + 0.28 * (column == "certificate"),
                    xerr=part[column].std(), marker=marker, markersize=6.5, color=colour,
                    markerfacecolor=colour if filled else "white", linewidth=0.8,
                )  # fmt: skip
        for marker, filled, name in MARKS.values():
            fill = "black" if filled else "white"
            ax.plot([], [], marker, color="black", markerfacecolor=fill, markersize=6.5, label=name)
        ax.axvline(rows.loc[rows["mechanism"] == "none", "floor"].mean(), **FLOOR)
        ax.axvline(chance := rows["majority"].mean(), label="guessing", **CHANCE)
        ax.set_xlim(min(chance - 0.03, ax.get_xlim()[0]), 1.02)
        ax.set_yticks(range(len(palette)), [name.replace("none", "raw rows") for name in palette])
        ax.set(ylim=(len(palette) - 0.4, -0.5), xlabel=f"{measure}, private label")
    return finish(figure, 5 if len(figure.axes) > 3 else 3)


def attack_budget(owned: pd.DataFrame, audited: pd.DataFrame, balanced: bool) -> Figure:
    """The adaptive attack against the number of labelled rows that the attacker has."""
    owned = owned.assign(leak=owned["leak_balanced"]) if balanced else owned
    measure = "balanced accuracy" if balanced else "accuracy"
    full = audited.loc[owned.set_index(views.RELEASE).index.unique()].reset_index()
    most = full.groupby(["dataset", "group"])["attacker_rows"].transform("median")
    table = views.select(pd.concat([owned, full.assign(owned=most, leak=full["adaptive"])]))
    figure, each = panels(table)
    palette = colours(table["mechanism"])
    for ax, _, rows in each:
        for mechanism, part in rows.groupby("mechanism"):
            band(ax, part, "owned", "leak", palette[mechanism], marker="o")
        keys(ax, palette, ())
        plain_log(ax)
        ax.axhline(rows["floor"].max(), **FLOOR)
        ax.axhline(rows["majority"].mean(), label="guessing", **CHANCE)
        ax.set(xlabel="the attacker's labelled rows", ylabel=f"{measure}, private label")
    return finish(figure, 6 if len(palette) < 5 else 4)


def frontier(curves: pd.DataFrame, audited: pd.DataFrame) -> Figure:
    """Every mechanism under the strongest attack, the paper's points and the estimated frontier."""
    table = views.select(audited).reset_index()
    figure, each = panels(table, 3.5, width=4.6)
    palette = colours(table["mechanism"])
    for ax, (dataset, group), rows in each:
        if len(curves) and len(own := curves.query("dataset == @dataset and group == @group")):
            band(ax, own, "leak", "utility", "black", linewidth=1, label="frontier (an estimate)")
        for mechanism, part in rows.groupby("mechanism", sort=False):
            (x, y), (dx, dy) = part[["strongest", "utility"]].agg(["mean", "std"]).to_numpy()
            ax.errorbar(x, y, dy, dx, color=palette[mechanism], linewidth=0.8)
            named = mechanism in (*BASELINES, "none")
            ax.plot(x, y, "o", color=palette[mechanism], ms=7, label="" if named else mechanism)
            if named:
                name = mechanism.replace("none", "raw")
                shift = (0, 6 if name in ("noise", "prediction") else -11)  # these lie near others
                ax.annotate(name, (x, y), shift, textcoords="offset points", size=8, ha="center")
            elif (dataset, mechanism) in paper.TABLE_II.index:
                point = paper.TABLE_II.loc[(dataset, mechanism), group]
                ax.plot(*point, "*", color=palette[mechanism], markersize=10)
                ax.plot([], [], "*", color="black", ms=10, label="in the paper, under its attack")
        ax.axvline(rows["majority"].mean(), label="guessing", **CHANCE)
        ax.margins(0.07)
        ax.set(xlabel="strongest attack on the private label", ylabel="accuracy, utility label")
    return finish(figure, 4)
