"""The commands behind the Makefile. Run them from the repository's root."""

import os
import shutil
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from filelock import FileLock, Timeout

from harmonize.common.errors import InputError
from harmonize.data.census import CensusUnavailable
from harmonize.experiments import notebooks, readme, results, search, sources, tables, views
from harmonize.experiments.cache import Cache, write
from harmonize.experiments.plan import MEASUREMENTS, OF_PAPER, SIZES, STUDY_SEEDS, Plan, Size
from harmonize.experiments.request import STORED_ONLY, Request, named
from harmonize.experiments.results import Results
from harmonize.experiments.runner import Runner

HERE, BUILD = Path(), Path("build")
BOTH = "census synthetic"
OWN_DATA = Path("notebooks/10_own_data.ipynb")
OF_EXAMPLE = ("scores", "releases", "balance", "calibration", "settings")  # the tables kept

Command = Literal[
    "paper", "reproduce", "quick", "tiny", "report", "search", "leaderboard", "adapt", "record"
]
app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command(help=__doc__)
def main(
    command: Command,
    datasets: Annotated[str, typer.Option(help="Names, between spaces")] = "",
    mechanisms: Annotated[str, typer.Option(envvar="MECHANISMS", help="Or module:Class")] = "",
    seeds: Annotated[int | None, typer.Option(help="How many")] = None,
    rows: Annotated[int | None, typer.Option(help="How many people")] = None,
    study: Annotated[str, typer.Option(envvar="STUDY", help="In place of the datasets")] = "",
    out: Annotated[str, typer.Option(envvar="OUT", help="A folder for the output")] = "",
    jobs: Annotated[int, typer.Option(help="Workers; -1 is one for each core")] = -1,
    device: Annotated[str, typer.Option(help="cpu or cuda")] = "cpu",
    scheduler: Annotated[str, typer.Option(help="A Dask scheduler's address")] = "",
    cache: Annotated[Path, typer.Option(help="Of finished tasks")] = Path(".cache/tasks"),
) -> None:
    runner = Runner(Cache(cache), jobs, scheduler)
    try:
        if jobs == 0 or device.split(":")[0] not in ("cpu", "cuda"):
            raise InputError("JOBS must not be 0, and DEVICE must be cpu or cuda.")
        if (study or command in ("adapt", "record")) and not Path(study).is_file():
            raise InputError(f"No study file at {study!r}. Use make {command} STUDY=study.toml")
        if out and command != "adapt" and Path(out).resolve() == HERE.resolve():
            raise InputError("OUT is the checkout, whose results are kept. Name another folder.")
        BUILD.mkdir(exist_ok=True)
        with FileLock(BUILD / "lock", timeout=0):
            if command == "report":
                report(Path(out or HERE), Path(out or BUILD / "report") / "html", jobs)
            elif command == "search":
                search.refresh(HERE, runner)
            elif command == "leaderboard":
                from harmonize.experiments.leaderboard.command import leaderboard

                leaderboard(runner, datasets, study, mechanisms, seeds, rows, out, device)
            elif command == "adapt":
                adapt(Path(study).resolve(), out)
            else:
                chosen = named([study] if study else datasets or BOTH)
                size = SIZES.get(command, Size())
                if not chosen:
                    raise InputError("DATASETS must name census, synthetic or both.")
                if study:
                    most = sources.people(sources.load(study)[0])
                    size = Size(
                        min(size.seeds, STUDY_SEEDS), size.rows and min(size.rows, most), size.steps
                    )
                size = Size(size.seeds if seeds is None else seeds, rows or size.rows, size.steps)
                measured = OF_PAPER if command == "paper" else tuple(MEASUREMENTS)
                request = Request(chosen, tuple(sources.names(mechanisms)), size, measured, device)
                if command == "record":
                    record(request, runner)
                else:
                    stage = BUILD / "-".join([command, *(chosen if study else ())])
                    run(request, runner, Path(out or stage), may_publish=not out)
    except (InputError, OSError) as error:
        busy = "Another run is at work in this checkout. Wait for it to end."
        print(f"Error: {busy if isinstance(error, Timeout) else error}", file=sys.stderr)
        raise typer.Exit(2) from None
    except KeyboardInterrupt:
        print("Interrupted. Finished tasks are kept: the same command resumes.", file=sys.stderr)
        raise typer.Exit(130) from None


def run(request: Request, runner: Runner, stage: Path, may_publish: bool) -> None:
    """Train, score and render into `stage`. A complete paper-size run replaces the committed one.

    The scores are saved before anything is rendered.
    """
    plans, notice = _plans(request)
    found, about = request.run(plans, runner)
    about |= _paper_run(about) if "audit" in request.measurements else {}
    results.save(stage / "results", found, about)
    of_paper = request.datasets.keys() <= sources.PAPER_DATASETS.keys()
    if of_paper and request.size.rows is None and (HERE / "results" / results.RECORD).exists():
        table = views.agreement(Results(stage)["scores"], Results(HERE)["scores"])
        print("Your scores beside the committed ones (for each setting, the furthest off):")
        print(table.to_markdown(index=False, floatfmt=".3f"))
    complete = request == Request(named(BOTH), device=request.device) and not notice
    if (root := HERE if complete and may_publish else stage) == HERE:
        results.save(HERE / "results", found, about)
        print("The scores are in results/. Should rendering fail, `make report` resumes it.")
    else:
        print(f"The scores are in {stage / 'results'}; the committed ones are kept.")
    start = time.monotonic()
    report(root, stage / "html", runner.jobs)
    about["render_seconds"] = round(time.monotonic() - start)
    results.save(root / "results", found, about)
    print(notice, file=sys.stderr, end="\n" if notice else "")


def _paper_run(about: dict[str, Any]) -> dict[str, Any]:
    """The times of the `make paper` whose tasks this run found in the cache, if there was one."""
    earlier = Results(BUILD / "paper").record if (BUILD / "paper/results").is_dir() else {}
    same = all(earlier.get(key) == about[key] for key in ("code", "data", "seeds"))
    times = {key: earlier.get(key) for key in ("wall_seconds", "render_seconds", "task_seconds")}
    return {"make_paper": times} if same and "cached" in about["tasks"] else {}


def _plans(request: Request) -> tuple[Sequence[Plan], str]:
    """A plan for each dataset that can be had, and what to tell the user if the census cannot."""
    try:
        return [request.plan(name) for name in request.datasets], ""
    except CensusUnavailable as error:
        notice = f"{error}\nThis run covers the synthetic data alone; committed results are kept."
        print(notice, file=sys.stderr)
        return [replace(request, datasets=named("synthetic")).plan("synthetic")], notice


def report(root: Path, pages: Path, jobs: int) -> None:
    """Render the notebooks from the results under `root`, without training."""
    stored, paths = Results(root), sorted(HERE.glob("notebooks/*.ipynb"))
    without = ["digits"] if stored.size.steps else []  # a short run leaves out the slowest example
    if not any("audit" in measured for measured in stored.record["measured"].values()):
        paths = [path for path in paths if path.name < "08"]  # the paper's
    if root != HERE:
        paths = [path for path in paths if "leaderboard" not in path.name]  # it has its own command
    if not sources.PAPER_DATASETS.keys() & stored.datasets:
        paths, without = [path for path in paths if path != OWN_DATA], ["paper"]
    os.environ[STORED_ONLY] = "1"
    try:
        notebooks.render(paths, root, pages, jobs, without)
    finally:
        del os.environ[STORED_ONLY]
    if root == HERE:
        page = HERE / "README.md"
        write(page, tables.fill(page.read_text("utf-8"), readme.blocks(stored)).encode())
    print(f"Wrote notebooks/, figures/ and results/tables in {root}/. Open {pages / 'index.html'}")


def record(request: Request, runner: Runner) -> None:
    """Keep a study's audit as the example that the own-data notebook shows."""
    found, about = request.run([request.plan(name) for name in request.datasets], runner)
    about["sources"] = {name: Path(path).name for name, path in about["sources"].items()}
    kept = {k: v for k, v in found.items() if k in OF_EXAMPLE}
    results.save(HERE / "results/own_data", kept, about)
    print("Wrote results/own_data. Run `make report` to show it.")


def adapt(study: Path, out: str) -> None:
    """Release a study through the own-data notebook."""
    release = Path(out).resolve() if out else study.with_name(f"{study.stem}-release")
    shutil.rmtree(stage := BUILD / "adapt", ignore_errors=True)
    target = stage / OWN_DATA.name
    notebooks.execute(OWN_DATA, target, ["example"], study=str(study), out=str(release))
    notebooks.write_html([target], stage / "html")
    print(f"The release is in {release}, and the notebook in {target}")


if __name__ == "__main__":
    app(prog_name="python -m harmonize.experiments")
