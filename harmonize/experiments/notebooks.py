"""Runs notebooks with papermill, and writes them as linked HTML pages."""

import html
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nbformat
import papermill
from joblib import Parallel, delayed
from nbconvert import HTMLExporter

from harmonize.errors import InputError
from harmonize.experiments.cache import write_whole

STYLE = """<style>nav { font: 14px/2 sans-serif; padding: 8px 16px; border-bottom: 1px solid #ccc }
nav a { margin-right: 14px; color: #0072b2 } body { max-width: 1100px; margin: auto !important }
</style>"""


def execute(source: Path, target: Path, **parameters: Any) -> None:
    """Run a notebook in its own folder. `target` appears on success, free of paths and times."""
    if unknown := set(parameters) - set(papermill.inspect_notebook(source)):
        raise InputError(f"{source.name} has no parameter {', '.join(sorted(unknown))}.")
    with tempfile.TemporaryDirectory() as folder:
        notebook = papermill.execute_notebook(
            source.resolve(),
            Path(folder) / source.name,
            parameters,
            kernel_name="python3",
            cwd=source.resolve().parent,
            progress_bar=False,
            request_save_on_cell_execute=False,
        )
    notebook.metadata = {key: notebook.metadata[key] for key in ("kernelspec", "language_info")}
    notebook.cells = [c for c in notebook.cells if "injected-parameters" not in c.metadata.tags]
    for cell in notebook.cells:
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.tags else {}
    write_whole(target, (nbformat.writes(notebook) + "\n").encode())


def render(sources: Sequence[Path], root: Path, jobs: int) -> None:
    """Run each notebook on `root/results`, into `notebooks`, `figures` and `html` beside it."""
    targets = [root / "notebooks" / source.name for source in sources]
    Parallel(jobs)(
        delayed(_render)(source, target, root.resolve())
        for source, target in zip(sources, targets, strict=True)
    )
    write_html(targets, root / "html")


def _render(source: Path, target: Path, root: Path) -> None:
    saving = {"save": True} if "save" in papermill.inspect_notebook(source) else {}
    execute(source, target, root=str(root), **saving)


def write_html(notebooks: Sequence[Path], folder: Path) -> None:
    """Pages that link to each other and load nothing from the network."""
    read = {path.stem: nbformat.read(path, 4) for path in notebooks}
    titles = {stem: html.escape(nb.cells[0].source.split("\n")[0][2:]) for stem, nb in read.items()}
    links = [f'<a href="{stem}.html">{title}</a>' for stem, title in titles.items()]
    exporter = HTMLExporter(exclude_input_prompt=True, exclude_output_prompt=True)
    for stem, notebook in read.items():
        page, _ = exporter.from_notebook_node(notebook, {"metadata": {"name": titles[stem]}})
        page = re.sub(r"<script\b.*?</script>", "", page, flags=re.DOTALL)
        page = re.sub(r'href="(\w+)\.ipynb"', r'href="\1.html"', page)
        page = page.replace('href="../docs/', 'href="../../../docs/')  # from build/NAME/html
        page = page.replace("<main>", f"{STYLE}<nav>{' '.join(links)}</nav><main>", 1)
        write_whole(folder / f"{stem}.html", page.encode())
    items = "".join(f"<li>{link}</li>" for link in links)
    head = '<!doctype html><meta charset="utf-8"><title>Harmonize</title>'
    write_whole(folder / "index.html", f"{head}<h1>Harmonize</h1><ol>{items}</ol>".encode())
