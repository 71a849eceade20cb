"""Figures of the audit: what leaks, at what cost to the attacker, and what could be had at best."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harmonize.experiments import paper, tables, views
from harmonize.experiments.figures.style import COLOURS, band, chance, finish, grid, panels

BASELINE_MARKS = {"noise": "P", "drop": "X", "leace": "D", "prediction": "s"}


def headline(audited: pd.DataFrame) -> Figure:
    """Each tuned mechanism under the paper's attack and under the strongest."""
    table = views.select(audited, [tables.RAW, *tables.CALIBRATED, tables.CERTIFIED]).reset_index()
    table["case"] = table["dataset"] + ", " + table["group"]
    figure, [axes] = grid(1, table["case"].nunique(), 2.2, 2.6)
    for ax, (case, rows) in zip(axes, table.groupby("case"), strict=True):
        grouped = rows.groupby("mechanism", sort=False)[["paper", "strongest"]]
        for y, (mechanism, part) in enumerate(grouped):
            ax.plot(part.mean(), [y, y], color=COLOURS[mechanism], linewidth=2, zorder=1)
            for attack, fill in (("paper", "white"), ("strongest", COLOURS[mechanism])):
                ax.errorbar(
                    part[attack].mean(), y, xerr=part[attack].std(), marker="o", markersize=7,
                    color=COLOURS[mechanism], markerfacecolor=fill, linewidth=0.8, capsize=2,
                )  # fmt: skip
        _attack_keys(ax)
        _floor(ax, rows)
        ax.axvline(0.5, color="black", linewidth=0.7, linestyle=":", label="chance")
        ax.set_yticks(
            range(len(grouped)), rows["mechanism"].unique() if ax is axes[0] else [""] * 4
        )
        ax.set(title=case, xlim=(0.47, 1.02), ylim=(3.5, -0.5), xlabel="private label's accuracy")
    return finish(figure)


def budget(owned: pd.DataFrame, audited: pd.DataFrame, every_row: int) -> Figure:
    """The adaptive attack against the number of labelled rows that the attacker owns."""
    full = audited.loc[owned.set_index(views.RELEASE).index.unique()].reset_index()
    figure, each = panels(pd.concat([owned, full.assign(owned=every_row, leak=full["adaptive"])]))
    for ax, rows in each:
        for mechanism, part in rows.groupby("mechanism"):
            band(ax, part, "owned", "leak", COLOURS[mechanism], marker="o", label=mechanism)
        floor = rows["labels_only"].mean()
        ax.axhline(floor, color="black", linewidth=0.7, linestyle="--", label="floor")
        chance(ax)
        ax.set(xscale="log", xlabel="labelled rows that the attacker owns")
        ax.set(ylabel="private label's accuracy", ylim=(0.47, 1))
    return finish(figure)


def frontier(curves: pd.DataFrame, audited: pd.DataFrame) -> Figure:
    """Every mechanism under both attacks, with the paper's points and the estimated frontier."""
    arms = [tables.RAW, *tables.REPLICATED[1:], *tables.BASELINES, tables.CERTIFIED]
    figure, each = panels(views.select(audited, arms).reset_index(), height=3.6)
    for ax, rows in each:
        _frontier(ax, curves, rows)
        for (mechanism, setting), part in rows.groupby(["mechanism", "setting"], sort=False):
            colour = COLOURS.get(mechanism, COLOURS["baseline"])
            mark = BASELINE_MARKS.get(mechanism, "^" if setting == "literal" else "o")
            name = mechanism if setting == "default" else f"{mechanism}, {setting}"
            x, y = part[["paper", "strongest"]].mean(), part["utility"].mean()
            ax.plot(x, [y, y], color=colour, linewidth=0.8, zorder=1)
            ax.plot(x["paper"], y, mark, color=colour, markerfacecolor="white", markersize=6)
            _point(ax, part, "strongest", colour, mark, name)
        dataset, group = rows.iloc[0][["dataset", "group"]]
        for mechanism in tables.ADVERSARIAL:
            x, y = paper.TABLE_II.loc[(dataset, mechanism), group]
            name = f"{mechanism}, as in the paper"
            ax.plot(x, y, "*", color=COLOURS[mechanism], markersize=11, label=name)
        _attack_keys(ax)
    return finish(figure, 4)


def dial(curves: pd.DataFrame, audited: pd.DataFrame, certificates: pd.DataFrame) -> Figure:
    """The certified mechanism as its budget grows."""
    budgets = certificates.groupby(views.RELEASE)["budget"].first()
    table = audited.join(budgets, how="inner").reset_index()
    table = table[table["setting"].str.match("budget|default|features")]
    figure, each = panels(table)
    for ax, rows in each:
        _frontier(ax, curves, rows)
        colour, alone = COLOURS["certified"], rows["setting"] == "features-alone"
        swept = rows[~alone].groupby("budget")
        mean = swept[["strongest", "certificate", "utility"]].mean()
        ax.plot(mean["strongest"], mean["utility"], color=colour)
        ax.plot(mean["certificate"], mean["utility"], "|--", color=colour, label="its certificate")
        for _, part in swept:
            _point(ax, part, "strongest", colour, "o", "strongest attack, by budget")
        _point(ax, rows[alone], "adaptive", colour, "s", "features alone, without published labels")
        ax.set(xlim=(0.48, 0.76), ylim=(0.78, 1))
    return finish(figure, 3)


def _point(ax: Axes, rows: pd.DataFrame, x: str, colour: str, mark: str, name: str) -> None:
    (x0, y0), (dx, dy) = rows[[x, "utility"]].mean(), rows[[x, "utility"]].std()
    ax.errorbar(x0, y0, dy, dx, color=colour, linewidth=0.8)
    ax.plot(x0, y0, mark, color=colour, markersize=6, label=name)


def _frontier(ax: Axes, curves: pd.DataFrame, rows: pd.DataFrame) -> None:
    own = curves.merge(rows[["dataset", "group"]].drop_duplicates())
    band(ax, own, "leak", "utility", "black", linewidth=1, label="frontier (an estimate)")
    _floor(ax, rows)
    ax.axvline(0.5, color="black", linewidth=0.7, linestyle=":", label="chance")
    ax.set(xlabel="private label's accuracy", ylabel="utility label's accuracy")


def _floor(ax: Axes, rows: pd.DataFrame) -> None:
    name = "floor: published labels alone"
    ax.axvline(rows["labels_only"].mean(), color="black", linewidth=0.7, linestyle="--", label=name)


def _attack_keys(ax: Axes) -> None:
    ax.plot([], [], "o", color="black", markerfacecolor="white", label="hollow: the paper's attack")
    ax.plot([], [], "o", color="black", label="filled: the strongest attack")
