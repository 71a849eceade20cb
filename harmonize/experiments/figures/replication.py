"""The paper's Figs. 4 to 6, and figures of training."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from harmonize.audit.analysts import PAPER_MODELS
from harmonize.experiments import views
from harmonize.experiments.figures.style import COLOURS, LINES, band, chance, finish, grid, panels

LABELS = ("private", "utility")
MARKS = {"private": "v", "utility": "o"}


def accuracy(scores: pd.DataFrame, metric: str = "accuracy") -> Figure:
    """Fig. 4: each analyst, before and after sanitization."""
    table = views.by_model(scores)
    table = table[(table["setting"] == "calibrated") | (table["mechanism"] == "none")]
    figure, each = panels(table)
    for ax, rows in each:
        for shift, mechanism in zip((-0.12, 0, 0.12), ("none", "alfr", "uae-pupet"), strict=True):
            for label, part in rows[rows["mechanism"] == mechanism].groupby("label"):
                values = part.groupby("model")[metric].agg(["mean", "std"]).loc[list(PAPER_MODELS)]
                ax.errorbar(
                    np.arange(4) + shift, values["mean"], values["std"], color=COLOURS[mechanism],
                    marker=MARKS[label], linestyle="--" if label == "private" else "-",
                    label=f"{mechanism}, {label}",
                )  # fmt: skip
        chance(ax)
        ax.set_xticks(range(4), PAPER_MODELS)
        ax.set(ylim=(0.47, 1.01), xlabel="analyst", ylabel=metric.replace("auroc", "AUROC"))
    return finish(figure, 4)


def information(table: pd.DataFrame) -> Figure:
    """Fig. 5: mutual information against λp, by both estimates."""
    names = {"per_column": "summed over columns", "joint": "joint lower bound"}
    table = table.rename(columns=names)
    table = table.melt(["dataset", "group", "label", "lambda_p"], list(names.values()), "estimate")
    figure, each = panels(table, "estimate")
    for ax, rows in each:
        lambdas = np.sort(rows["lambda_p"].dropna().unique())
        rows = rows.assign(place=np.searchsorted(lambdas, rows["lambda_p"].fillna(-1), "right"))
        for (group, label), part in rows.groupby(["group", "label"]):
            line = {"marker": MARKS[label], "linestyle": LINES[group], "label": f"{group} {label}"}
            band(ax, part, "place", "value", COLOURS[label], **line)
        ax.set_xticks(range(len(lambdas) + 1), ["No PM", *(f"{v:g}" for v in lambdas)])
        ax.set(xlabel="λp", ylabel="mutual information (nats)", ylim=(0, None))
    return finish(figure)


def embeddings(table: pd.DataFrame) -> Figure:
    """Fig. 6: t-SNE of each group's rows, coloured by each of its labels."""
    figure, axes = grid(2, 4, 2.6, 2.6)
    views_ = [(label, when) for label in LABELS for when in ("before", "after")]
    for row, (group, rows) in zip(axes, table.groupby("group"), strict=True):
        for ax, (label, when) in zip(row, views_, strict=True):
            part = rows[(rows["mechanism"] == "none") == (when == "before")]
            colours = np.where(part[label], COLOURS[label], "#333333")
            ax.scatter(part["x"], part["y"], s=3, c=colours, linewidths=0, rasterized=True)
            ax.scatter([], [], color="#333333", label="class 0")
            ax.scatter([], [], color=COLOURS[label], label=f"{label} class 1")
            ax.set(title=f"{group} {label}, {when}", xticks=[], yticks=[])
            ax.set(xlabel="t-SNE 1", ylabel="t-SNE 2")
    return finish(figure)


def losses(table: pd.DataFrame) -> Figure:
    """The three loss terms over training, with a line for each seed and setting."""
    figure, axes = grid(2, 3, 2.2, 3.1)
    titles = {"C": "reconstruction, $C$", "l_p": "adversary, $l_p$", "l_u": "utility, $l_u$"}
    for row, (group, rows) in zip(axes, table.groupby("group"), strict=True):
        for ax, (term, title) in zip(row, titles.items(), strict=True):
            for (setting, _), run in rows.groupby(["setting", "seed"]):
                unified = setting == "unified"
                colour = COLOURS["unified" if unified else "uae-pupet"]
                name = "one generator for both" if unified else "a generator for each group"
                ax.plot(run["step"], run[term], color=colour, linewidth=1, label=name)
            if term != "C":
                ax.axhline(np.log(2), color="black", linewidth=0.7, linestyle=":", label="chance")
            ax.set(title=f"{group}: {title}", xlabel="step", ylabel="loss", ylim=(0, None))
    return finish(figure)


def rounds(table: pd.DataFrame) -> Figure:
    """Validation scores in each round of the sharing loop."""
    figure, each = panels(table)
    for ax, rows in each:
        for mechanism, part in rows.groupby("mechanism"):
            for label, linestyle in zip(LABELS, ("--", "-"), strict=True):
                line = {"marker": MARKS[label], "linestyle": linestyle}
                band(
                    ax,
                    part,
                    "round",
                    label,
                    COLOURS[mechanism],
                    label=f"{mechanism}, {label}",
                    **line,
                )
        chance(ax)
        ax.set(xticks=rows["round"].unique(), ylim=(0.47, 1), ylabel="balanced accuracy")
    return finish(figure)
