"""What a notebook shows, and saves beside the results when it is run by `make`."""

from io import BytesIO
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure

from harmonize.experiments import tables
from harmonize.experiments.cache import write_together
from harmonize.experiments.results import Results


class Page:
    """Reads `root/results`. With `save`, tables and figures are also written under `root`."""

    def __init__(self, root: str, save: bool = False) -> None:
        if not isinstance(save, bool):
            raise TypeError(f"`save` must be True or False, not {save!r}.")
        self.root, self.save, self.results = Path(root), save, Results(root)
        self.say(str(self.results))

    def say(self, *paragraphs: str) -> None:
        display(Markdown("\n\n".join(paragraphs)))

    def table(self, name: str, table: pd.DataFrame, caption: str) -> None:
        self.say(tables.markdown(table), caption)
        formats = {
            "md": f"{tables.markdown(table)}\n{caption}\n",
            "csv": tables.unmarked(table).to_csv(index=False, lineterminator="\n"),
            "tex": tables.latex(table),
        }
        self._write("results/tables", name, {end: text.encode() for end, text in formats.items()})

    def figure(self, name: str, figure: Figure, caption: str) -> None:
        png, pdf = BytesIO(), BytesIO()
        figure.savefig(png, format="png", dpi=110, metadata={"Software": None})
        if self.save:
            figure.savefig(pdf, format="pdf", dpi=200, metadata={"CreationDate": None})
        plt.close(figure)
        display(Image(png.getvalue(), alt=caption))
        self.say(caption)
        self._write("figures", name, {"png": png.getvalue(), "pdf": pdf.getvalue()})

    def _write(self, folder: str, name: str, formats: dict[str, bytes]) -> None:
        if self.save:
            write_together({self.root / folder / f"{name}.{e}": c for e, c in formats.items()})


def span(values: pd.Series | pd.DataFrame, digits: int = 3) -> str:
    """The range of some values, in words."""
    low, high = (f"{v:.{digits}f}" for v in (values.min(axis=None), values.max(axis=None)))
    joint = " to " if low.startswith("-") else "–"
    return low if low == high else f"{low}{joint}{high}"
