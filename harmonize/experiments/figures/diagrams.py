"""Our drawings of the setting, the networks and the loop (the paper's Figs. 1 to 3)."""

from itertools import pairwise

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from harmonize.experiments.figures.style import COLOURS, grid

DATA, MODEL = "#EEEEEE", "#FBE9C6"


def _canvas(height: float) -> tuple[Figure, Axes]:
    figure, [[ax]] = grid(1, 1, height, width=9)
    ax.set(xlim=(0, 10), ylim=(0, 4))
    ax.axis("off")
    return figure, ax


def _box(ax: Axes, x: float, y: float, text: str, fill: str = DATA, edge: str = "#555555") -> Text:
    frame = {"boxstyle": "round,pad=0.6", "facecolor": fill, "edgecolor": edge, "linewidth": 1.3}
    return ax.text(x, y, text, ha="center", va="center", bbox=frame)


def _arrow(ax: Axes, start: Text, end: Text, trains: bool = False) -> None:
    style = {"arrowstyle": "-|>", "color": "#333333", "linestyle": "--" if trains else "-"}
    ends = {"patchA": start.get_bbox_patch(), "patchB": end.get_bbox_patch()}
    ax.annotate("", end.get_position(), start.get_position(), arrowprops=style | ends, zorder=4)


def _key(ax: Axes) -> None:
    ax.text(5, 0, "solid: passes through      dashed: is the training data of", ha="center")


def setting() -> Figure:
    figure, ax = _canvas(3.2)
    raws, sanitizers = [], []
    for y, own, other in ((2.8, "G1", "G2"), (1.1, "G2", "G1")):
        labels = f"+ {other}'s two labels"
        raws.append(_box(ax, 1.2, y, f"{own}'s raw features\n{labels}"))
        sanitizers.append(_box(ax, 4.3, y, f"{own}'s sanitizer", MODEL))
        _arrow(ax, raws[-1], sanitizers[-1])
        _arrow(ax, sanitizers[-1], _box(ax, 7.8, y, f"{own}'s sanitized features\n{labels}"))
    for raw, sanitizer in zip(raws, reversed(sanitizers), strict=True):
        _arrow(ax, raw, sanitizer, trains=True)
    ax.plot([5.8, 5.8], [0.5, 3.9], color="#999999", linewidth=1)
    ax.text(2.8, 3.7, "Observed by the trusted third party", ha="center", weight="bold")
    ax.text(7.8, 3.7, "Observed by everyone", ha="center", weight="bold")
    _key(ax)
    return figure


def networks() -> Figure:
    figure, ax = _canvas(2.4)
    chain = [
        _box(ax, 0.5, 2, "row"),
        _box(ax, 1.9, 2, "encoder", MODEL),
        _box(ax, 3.6, 2, "code\n(+ noise in\nUAE-PUPET)"),
        _box(ax, 5.3, 2, "decoder", MODEL),
        _box(ax, 6.9, 2, "sanitized\nrow: C"),
    ]
    for start, end in pairwise(chain):
        _arrow(ax, start, end)
    _arrow(ax, chain[-1], _box(ax, 9, 3.1, "adversary: l_p", MODEL, COLOURS["private"]))
    _arrow(ax, chain[-1], _box(ax, 9, 0.9, "utility\nprovider: l_u", MODEL, COLOURS["utility"]))
    loss = "The generator (encoder and decoder) minimizes α·C − λp·l_p + λu·l_u"
    ax.text(3.6, 0.3, loss, ha="center")
    return figure


def loop() -> Figure:
    figure, ax = _canvas(2.8)
    teacher = _box(ax, 0.6, 1.1, "raw G2")
    for turn, group in enumerate(["G1", "G2"] * 2):
        x, stage = 2.2 + 2.2 * turn, f"round {1 + turn // 2}"
        sanitizer = _box(ax, x, 2.3, f"new sanitizer\nfor {group}, {stage}", MODEL)
        _arrow(ax, _box(ax, x, 3.6, f"raw {group}"), sanitizer)
        _arrow(ax, teacher, sanitizer, trains=True)
        teacher = _box(ax, x, 0.9, f"sanitized {group}")
        _arrow(ax, sanitizer, teacher)
    _key(ax)
    return figure
