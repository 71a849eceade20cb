"""Runs notebooks with papermill, and writes them as linked HTML pages."""

import html
import os
import re
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import nbformat
import papermill
from joblib import effective_n_jobs
from nbconvert import HTMLExporter
from tqdm.contrib.concurrent import thread_map
from traitlets.config import Config

from harmonize.common.errors import InputError
from harmonize.experiments.cache import write

KERNEL = {
    "kernel_name": "python3",
    "config": Config({"KernelManager": {"transport_encryption": "auto"}}),
    "progress_bar": False,
    "shutdown_kernel": "immediate",  # a graceful end logs its own interrupt as an error
}


def execute(source: Path, target: Path, without: Collection[str] = (), **parameters: Any) -> None:
    """Run a notebook in the folder of `target`, which appears on success, free of paths and times.

    Cells with a tag in `without` are left out. papermill gets no path, since it would read braces
    in one as a template.
    """
    notebook = nbformat.read(source, 4)
    notebook.cells = [c for c in notebook.cells if not set(c.metadata.get("tags", ())) & {*without}]
    target.parent.mkdir(parents=True, exist_ok=True)
    place = {"metadata": {"path": str(target.parent)}}  # `cwd` would move every thread there
    try:
        notebook = papermill.execute_notebook(notebook, None, parameters, resources=place, **KERNEL)
    except papermill.PapermillExecutionError as error:
        if error.ename == InputError.__name__:
            raise InputError(error.evalue) from None
        raise RuntimeError(f"{source.name} failed. {error}") from None
    notebook.metadata = {key: notebook.metadata[key] for key in ("kernelspec", "language_info")}
    notebook.cells = [c for c in notebook.cells if "injected-parameters" not in c.metadata.tags]
    for cell in notebook.cells:
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.tags else {}
    write(target, (nbformat.writes(notebook) + "\n").encode())


def render(
    sources: Sequence[Path], root: Path, pages: Path, jobs: int, without: Collection[str] = ()
) -> None:
    """Run each notebook on `root/results`, into the folders beside it and into `pages`."""
    folder, layout = root.resolve() / "notebooks", "Notebooks: {n} of {total}, {elapsed} spent"
    order = sorted(sources, key=lambda path: -path.stat().st_size)  # the most to draw comes first
    run, targets = partial(execute, without=without, save=True), [folder / p.name for p in order]
    thread_map(run, order, targets, max_workers=effective_n_jobs(jobs), bar_format=layout)
    write_html(sorted(targets), pages)


def write_html(notebooks: Sequence[Path], folder: Path) -> None:
    """Pages that link to each other and to the docs, and load nothing from the network."""
    read = {path.stem: nbformat.read(path, 4) for path in notebooks}
    titles = {stem: html.escape(nb.cells[0].source.split("\n")[0][2:]) for stem, nb in read.items()}
    links = [f'<a href="{stem}.html">{title}</a>' for stem, title in titles.items()]
    docs = quote(Path(os.path.relpath("docs", folder)).as_posix())
    exporter = HTMLExporter(raw_template=Path(__file__).with_name("page.html").read_text("utf-8"))
    for stem, notebook in read.items():
        about = {"metadata": {"name": titles[stem]}, "links": links}
        page, _ = exporter.from_notebook_node(notebook, about)
        page = re.sub(r'href="(\w+)\.ipynb"', r'href="\1.html"', page)
        write(folder / f"{stem}.html", page.replace('href="../docs/', f'href="{docs}/').encode())
    items = "".join(f"<li>{link}</li>" for link in links)
    head = '<!doctype html><meta charset="utf-8"><title>Harmonize</title>'
    write(folder / "index.html", f"{head}<h1>Harmonize</h1><ol>{items}</ol>".encode())
