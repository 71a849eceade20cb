"""The commands behind the Makefile. Run them from the repository's root."""

import argparse
import os
import shutil
import sys
import time
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout
from papermill import PapermillExecutionError

from harmonize.data.census import CensusUnavailable, census_files, load_census
from harmonize.data.synthetic import make_synthetic
from harmonize.errors import InputError
from harmonize.experiments import notebooks, readme, results, search, views
from harmonize.experiments.cache import Cache, code_digest, versions, write_together, write_whole
from harmonize.experiments.pipeline import compute
from harmonize.experiments.plan import DATASETS, DEVELOPMENT_SEED, SIZES, Size
from harmonize.experiments.results import Results
from harmonize.experiments.runner import Runner, table_digest

HERE, BUILD = Path(), Path("build")
OWN_DATA = Path("notebooks/10_own_data.ipynb")


def load(names: list[str]) -> tuple[dict[str, pd.DataFrame], str]:
    """The datasets that can be had, and what to tell the user if the census cannot."""
    try:
        loaders = {"census": load_census, "synthetic": make_synthetic}
        return {name: loaders[name]() for name in DATASETS if name in names}, ""
    except CensusUnavailable as error:
        notice = f"{error}\nThis run covers the synthetic data alone; committed results are kept."
        print(notice, file=sys.stderr)
        return {"synthetic": make_synthetic()}, notice


def study(options: argparse.Namespace, runner: Runner, stage: Path) -> None:
    """Train, score and render into `stage`. A complete paper-size run is then published."""
    start, usual = time.monotonic(), SIZES[options.command]
    size = Size(options.seeds or usual.seeds, usual.rows, usual.steps)
    tables, notice = load(options.datasets)
    record = results.machine() | {
        "code": code_digest(),
        "versions": versions(),
        "data": {name: table_digest(table) for name, table in tables.items()},
        "census_files": [path.name for path in census_files()] if "census" in tables else [],
        "seeds": size.seeds,
        "rows": size.rows,
        "device": options.device,
    }
    found = compute(tables, size, runner, options.device)
    results.save(stage, found, record)
    render(stage, options.jobs)
    record |= {
        "wall_seconds": round(time.monotonic() - start),
        "task_seconds": {kind: round(seconds) for kind, seconds in runner.seconds.items()},
        "tasks": dict(runner.counts),
    }
    results.save(stage, found, record)

    if size.rows == Size().rows and (HERE / "results" / results.RECORD).exists():
        table = views.agreement(Results(stage)["scores"], Results(HERE)["scores"])
        print("Your scores beside the committed ones (for each setting, the furthest off):")
        print(table.to_markdown(index=False, floatfmt=".3f"))
    if size == Size() and len(tables) == len(DATASETS):
        publish(stage)
    else:
        print(f"Not a complete paper-size run, so it stays in {stage}: open html/index.html there.")
    print(notice, file=sys.stderr, end="\n" if notice else "")


def render(stage: Path, jobs: int) -> None:
    shutil.copytree(HERE / "results/own_data", stage / "results/own_data", dirs_exist_ok=True)
    notebooks.render(sorted(HERE.glob("notebooks/*.ipynb")), stage, jobs)


def publish(stage: Path) -> None:
    """Replace the committed results, figures, notebooks and README figures with the stage's."""
    staged = [p for d in ("results", "figures", "notebooks") for p in (stage / d).rglob("*.*")]
    files = {HERE / path.relative_to(stage): path.read_bytes() for path in staged}
    text = readme.refreshed((HERE / "README.md").read_text("utf-8"), Results(stage))
    write_together(files | {HERE / "README.md": text.encode()})
    print(f"Wrote results/, figures/ and notebooks/. As web pages: {stage}/html/index.html")


def report(options: argparse.Namespace, runner: Runner, stage: Path) -> None:
    shutil.copytree(HERE / "results", stage / "results", ignore=shutil.ignore_patterns("tables"))
    render(stage, options.jobs)
    publish(stage)


def choices(options: argparse.Namespace, runner: Runner, stage: Path) -> None:
    table, page = search.search(load_census(), runner), HERE / "docs/choices.md"
    write_whole(HERE / "results/search.csv", results.csv_bytes(table))
    write_whole(page, search.refreshed(page.read_text("utf-8"), table.round(4)).encode())


def adapt(options: argparse.Namespace, runner: Runner, stage: Path) -> None:
    if not Path(options.study).is_file():
        raise InputError(f"No study file at {options.study!r}. Use make adapt STUDY=study.toml")
    study, target = Path(options.study).resolve(), stage / OWN_DATA.name
    out = Path(options.out).resolve() if options.out else study.with_name(f"{study.stem}-release")
    notebooks.execute(OWN_DATA, target, study=str(study), out=str(out))
    notebooks.write_html([target], stage / "html")
    print(f"The release is in {out}, and the notebook in {target}")


COMMANDS = dict.fromkeys(SIZES, study) | {"report": report, "search": choices, "adapt": adapt}


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m harmonize.experiments", description=__doc__)
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("--datasets", default=" ".join(DATASETS), help="names, spaces or commas")
    parser.add_argument("--seeds", type=int, help="how many")
    parser.add_argument("--jobs", type=int, default=-1, help="workers; -1 is one for each core")
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    parser.add_argument("--scheduler", default="", help="a Dask scheduler's address")
    parser.add_argument("--cache", type=Path, default=Path(".cache/tasks"))
    parser.add_argument("--study", default=os.environ.get("STUDY", ""))
    parser.add_argument("--out", default=os.environ.get("OUT", ""))
    options = parser.parse_args(arguments)
    options.datasets = options.datasets.replace(",", " ").split()
    if not options.datasets or set(options.datasets) - set(DATASETS):
        parser.error(f"DATASETS must name {' or '.join(DATASETS)}, not {options.datasets}")
    if options.seeds is not None and not 0 < options.seeds <= DEVELOPMENT_SEED:
        parser.error(f"SEEDS is a count, from 1 to {DEVELOPMENT_SEED}")
    if options.jobs == 0 or options.device.split(":")[0] not in ("cpu", "cuda"):
        parser.error("JOBS must not be 0, and DEVICE must be cpu or cuda")
    return options


def main(arguments: list[str] | None = None) -> int:
    options = parse(arguments)
    stage = BUILD / options.command
    runner = Runner(Cache(options.cache), options.jobs, options.scheduler)
    try:
        BUILD.mkdir(exist_ok=True)
        with FileLock(BUILD / "lock", timeout=0):
            shutil.rmtree(stage, ignore_errors=True)
            COMMANDS[options.command](options, runner, stage)
        return 0
    except Timeout:
        message = "Another run is at work in this checkout. Wait for it to end."
    except (InputError, OSError) as error:
        message = str(error)
    except PapermillExecutionError as error:
        if error.ename != InputError.__name__:
            raise
        message = error.evalue
    print(f"Error: {message}", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main())
