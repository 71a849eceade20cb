"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from harmonize.errors import InputError

app = typer.Typer(
    help="Publish groups' tables so that each keeps one label predictable and another hidden.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # a traceback with local variables would print people's rows
)

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file (TOML).")]
Force = Annotated[bool, typer.Option("--force", help="Replace earlier output at --out.")]


@contextmanager
def _bad_input_exits() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from None


def _show_progress(step: str) -> None:
    if sys.stderr.isatty():
        typer.echo(step, err=True)


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        typer.echo(f"Warning: {warning}", err=True)


@app.command()
def demo(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write two small generated tables and study.toml."""
    from harmonize.study.demo import write_demo

    with _bad_input_exits():
        typer.echo(f"Now run: harmonize run {write_demo(folder)} --out release")


@app.command()
def check(
    study: StudyFile,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Read every file of a study and describe it. Trains nothing."""
    from harmonize.study.inputs import load_inputs
    from harmonize.study.overview import as_text, describe

    with _bad_input_exits():
        overview = describe(load_inputs(study))
    if as_json:
        typer.echo(json.dumps(overview, indent=2))
    else:
        typer.echo(as_text(overview))
        _warn(overview["warnings"])


@app.command()
def run(
    study: StudyFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to create.")],
    force: Force = False,
) -> None:
    """Sanitize each group's table, attack the result, and write a report."""
    from harmonize.study.inputs import load_inputs
    from harmonize.study.output import require_free_folder
    from harmonize.study.overview import notes
    from harmonize.study.result import run_study

    with _bad_input_exits():
        require_free_folder(out, force)
        result = run_study(load_inputs(study), progress=_show_progress)
        result.save(out, force=force)
    for note in notes(result.audit):
        typer.echo(f"Note: {note}", err=True)
    _warn(result.audit["warnings"])
    typer.echo(f"{result}\n\nRead {out / 'report.html'} before you publish {out / 'public'}.")


@app.command()
def apply(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The output of `run`.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="New rows of the group.")],
    group: Annotated[str, typer.Option(help="The group whose mechanism to use.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The CSV file to create.")],
    keep_order: Annotated[
        bool, typer.Option("--keep-order", help="Do not shuffle. Row order can leak.")
    ] = False,
    force: Force = False,
) -> None:
    """Sanitize new rows with a fitted mechanism."""
    from harmonize.data.tables import write_csv
    from harmonize.study.output import require_free_file, staged
    from harmonize.study.sanitizer import Sanitizer

    with _bad_input_exits():
        require_free_file(out, force, source=file)
        released, warnings = Sanitizer.load(folder / "restricted", group).apply(file, keep_order)
        with staged(out) as draft:
            write_csv(released, draft)
    _warn(warnings)
    typer.echo(f"Wrote {len(released):,} rows to {out}.")
