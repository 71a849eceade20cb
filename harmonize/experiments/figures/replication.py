"""The paper's Figs. 4 to 6, and figures of training."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from harmonize.audit.analysts import PAPER_MODELS
from harmonize.experiments import views
from harmonize.experiments.figures.style import (
    CHANCE,
    COLOURS,
    LABEL_LINES,
    band,
    colours,
    finish,
    grid,
    keys,
    panels,
)

CLASSES = np.array(["#333333", "#E69F00", "#009E73", "#CC79A7", "#0072B2", "#F0E442", "#999999"])


def accuracy(scores: pd.DataFrame, chance: pd.DataFrame, metric: str = "accuracy") -> Figure:
    """Fig. 4: each analyst, before and after sanitization."""
    table = views.select(views.by_model(scores))
    figure, each = panels(table)
    palette = colours(table["mechanism"])
    shifts = dict(zip(palette, np.linspace(-0.12, 0.12, len(palette)), strict=True))
    for ax, case, rows in each:
        for (mechanism, label), part in rows.groupby(["mechanism", "label"]):
            values = part.groupby("model")[metric].agg(["mean", "std"]).loc[list(PAPER_MODELS)]
            line = {"color": palette[mechanism], **LABEL_LINES[label]}
            ax.errorbar(np.arange(4) + shifts[mechanism], values["mean"], values["std"], **line)
        keys(ax, palette)
        for label, level in chance.loc[case].items():
            level, mark = 0.5 if metric == "auroc" else level, LABEL_LINES[label]["marker"]
            ax.plot([-0.3, 3.3], [level] * 2, marker=mark, markerfacecolor="white", **CHANCE)
        ax.plot([], [], label="guessing", **CHANCE)
        ax.set_xticks(range(4), PAPER_MODELS)
        ax.set(xlabel="analyst", ylabel=metric.replace("auroc", "AUROC"))
    return finish(figure, 6)


def information(table: pd.DataFrame, estimate: str) -> Figure:
    """Fig. 5: mutual information against λp. A mechanism with no λp has a place of its own."""
    table = views.select(table[table["setting"] != "calibrated"], tuple(table["setting"].unique()))
    figure, each = panels(table, width=4.8)
    palette = colours(table["mechanism"])
    for ax, _, rows in each:
        fixed = list(rows.loc[rows["setting"] == "default", "mechanism"].unique())
        lambdas = np.sort(rows.loc[rows["setting"] != "default", "lambda_p"].unique())
        ticks = [fixed[0], *(f"{value:g}" for value in lambdas), *fixed[1:]]
        names = rows["setting"].str.removeprefix("lambda-").replace("default", None)
        rows = rows.assign(place=names.fillna(rows["mechanism"]).map(ticks.index))
        for (mechanism, label), part in rows.groupby(["mechanism", "label"]):
            band(ax, part, "place", estimate, palette[mechanism], **LABEL_LINES[label])
        keys(ax, palette)
        ax.set_xticks(range(len(ticks)), ["raw", *ticks[1:]], rotation=30 if fixed[1:] else 0)
        ax.set(xlabel="λp", ylabel="mutual information (nats)", ylim=(0, None))
    return finish(figure)


def embeddings(table: pd.DataFrame) -> Figure:
    """Fig. 6: t-SNE of each group's rows, coloured by each of its labels."""
    mechanisms = views.select(table).groupby("mechanism", sort=False)
    pairs = [(group, label) for group in sorted(set(table["group"])) for label in views.LABELS]
    figure, axes = grid(len(mechanisms), len(pairs), 2.5, 2.5)
    for row, (mechanism, rows) in zip(axes, mechanisms, strict=True):
        for ax, (group, label) in zip(row, pairs, strict=True):
            part = rows[rows["group"] == group]
            shades = CLASSES[part[label] % len(CLASSES)]
            ax.scatter(part["x"], part["y"], s=3, c=shades, linewidths=0, rasterized=True)
            ax.set(title=f"{group}, {label} label", xticks=[], yticks=[])
        row[0].set_ylabel("raw rows" if mechanism == "none" else mechanism, weight="bold")
    for code, shade in enumerate(CLASSES[: table[list(views.LABELS)].max(axis=None) + 1]):
        axes[0][0].scatter([], [], color=shade, label=f"class {code}")
    return finish(figure, 7)


def losses(table: pd.DataFrame) -> Figure:
    """The three loss terms over training, with a line for each seed and variant."""
    figure, axes = grid(table["group"].nunique(), 3, 2.2, 3.1)
    titles = {"C": "reconstruction, C", "l_p": "adversary, l_p", "l_u": "utility, l_u"}
    for row, (group, rows) in zip(axes, table.groupby("group"), strict=True):
        for ax, (term, title) in zip(row, titles.items(), strict=True):
            for (mechanism, setting, _), run in rows.groupby(["mechanism", "setting", "seed"]):
                name = "one generator for both" if setting == "unified" else mechanism
                colour = COLOURS.get(name, COLOURS["private"])
                ax.plot(run["step"], run[term], ".-", color=colour, lw=1, ms=2, label=name)
            ax.set(title=f"{group}: {title}", xlabel="step", ylabel="loss", ylim=(0, None))
    return finish(figure)


def validation(table: pd.DataFrame, across: str = "round") -> Figure:
    """Scores on the validation rows, in each round or at each λp."""
    figure, each = panels(table, 2.6)
    palette = colours(table["mechanism"])
    for ax, _, rows in each:
        for mechanism, part in rows.groupby("mechanism"):
            for label, line in LABEL_LINES.items():
                band(ax, part, across, label, palette[mechanism], **line)
        keys(ax, palette)
        ticks = rows[across].unique()
        ax.set(xscale="linear" if across == "round" else "log", ylabel="balanced accuracy")
        ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        ax.minorticks_off()
        ax.set_xlabel(across.replace("lambda_", "λ"))
    return finish(figure)
