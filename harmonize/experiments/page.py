"""A notebook's first call: get its measurements, then show tables and figures of them."""

import hashlib
import re
from collections.abc import Sequence
from io import BytesIO
from itertools import pairwise
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from IPython import get_ipython
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure

from harmonize.common.errors import InputError, choices
from harmonize.experiments import sources, tables
from harmonize.experiments.cache import PACKAGE, Cache, write
from harmonize.experiments.plan import STUDY_SEEDS, Size
from harmonize.experiments.request import Request, named
from harmonize.experiments.results import RECORD, Results
from harmonize.experiments.runner import Runner


class Page:
    """`page["scores"]` is a result table, and empty if the run has no such rows.

    An argument that is left empty is as in the results under `root`. With `save`, tables and
    figures are also written there.
    """

    def __init__(
        self,
        measurements: Sequence[str],
        datasets: str | Sequence[str] = "",
        mechanisms: str | Sequence[str] = "",
        seeds: int | None = None,
        rows: int | None = None,
        root: str | Path = "",
        save: bool = False,
    ) -> None:
        check_parameters(get_ipython().user_ns["In"] if get_ipython() else [])
        if not isinstance(save, bool):
            raise InputError(f"`save` must be True or False, not {save!r}.")
        self.root, self.save = Path(root) if root else find_root(), save
        stored = Results(self.root) if root or (self.root / "results" / RECORD).is_file() else None
        record = stored.record if stored else {"sources": named("census synthetic")}
        chosen, usual = named(datasets) or record["sources"], stored.size if stored else Size()
        if not chosen.keys() <= {*record["sources"], *sources.PAPER_DATASETS}:
            usual = Size(STUDY_SEEDS)
        size = Size(usual.seeds if seeds is None else seeds, rows or usual.rows, usual.steps)
        names = sources.names(mechanisms) or list(record.get("mechanisms", ()))
        request = Request(chosen, names, size, measurements)
        self._tables = request.answer(stored, Runner(Cache(self.root / ".cache/tasks")))
        self.datasets = list(chosen)
        self.of_paper = [name for name in chosen if name in sources.PAPER_DATASETS]
        if measurements:
            content = "".join(table.to_csv() for table in self._tables.values())
            digest = hashlib.sha256(content.encode()).hexdigest()[:10]  # so nbval sees any change
            people = f"{size.rows:,} people" if size.rows else "full size"
            described = tables.text(" and ".join(chosen))
            self.say(f"Results `{digest}`: {described}; {people}; seeds: {size.seeds}.")

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self._tables.get(name, pd.DataFrame())

    def has(self, table: str, condition: str = "") -> bool:
        """Whether the run has such rows. If not, the page says that the section is left out."""
        if not (found := len(self[table]) and (not condition or self[table].eval(condition).any())):
            self.say("*This does not apply to the datasets and mechanisms of this run.*")
        return bool(found)

    def say(self, *paragraphs: str) -> None:
        display(Markdown("\n\n".join(paragraphs)))

    def table(self, name: str, table: pd.DataFrame, caption: str) -> None:
        self.say(tables.markdown(table), caption)
        if self.save:
            folder = self.root / "results/tables"
            write(folder / f"{name}.md", f"{tables.markdown(table)}\n{caption}\n".encode())
            write(folder / f"{name}.csv", tables.csv(table).encode())
            write(folder / f"{name}.tex", tables.latex(table).encode())

    def figure(self, name: str, figure: Figure, caption: str) -> None:
        png, pdf = BytesIO(), BytesIO()
        figure.savefig(png, format="png", dpi=110, metadata={"Software": None})
        if self.save:
            figure.set_layout_engine("none")  # it is laid out now
            figure.savefig(pdf, format="pdf", dpi=200, metadata={"CreationDate": None})
            write(self.root / f"figures/{name}.png", png.getvalue())
            write(self.root / f"figures/{name}.pdf", pdf.getvalue())
        plt.close(figure)
        display(Image(png.getvalue(), alt=re.sub(r"[*`]", "", caption)))
        self.say(caption)


def recorded() -> Results | None:
    """The example study that `make record` keeps in the checkout."""
    folder = PACKAGE.parent / "results/own_data"
    return Results(folder) if (folder / RECORD).is_file() else None


def find_root() -> Path:
    """The folder with results/: here, one up as from notebooks/, or else the checkout."""
    places = [Path.cwd(), Path.cwd().parent, PACKAGE.parent]
    return next((place for place in places if (place / "results" / RECORD).is_file()), Path.cwd())


def check_parameters(cells: Sequence[str]) -> None:
    """Refuse a parameter that the notebook lacks, of which papermill only warns.

    papermill puts the given ones in a cell of their own, after the cell that has the defaults.
    """
    for defaults, given in pairwise(cells):
        if given.startswith("# Parameters\n"):
            known, names = (re.findall(r"(?m)^(\S+) = ", cell) for cell in (defaults, given))
            if unknown := [name for name in names if name not in known]:
                raise InputError(f"This notebook has no parameter {unknown[0]!r}. {choices(known)}")
