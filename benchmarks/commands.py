"""The command line, started as a user starts it: in a new process, with no thread variable set."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from harmonize.study.demo import write_demo

REPEATS = 2
RUN = "run", "study.toml", "--out", "release", "--force"
APPLY = "apply", "release", "new.csv", "--group", "north", "--out", "applied.csv"
VECTORS = """\
mechanism = "lookalike"
file = "labels.csv"
vectors = "vectors.npy"

[groups.all]
private = "speaker"
utility = "word"
"""


def harmonize(folder: Path, *arguments: str, **variables: str) -> dict[str, float]:
    """One command's wall time and peak memory."""
    plain = {key: value for key, value in os.environ.items() if not key.endswith("_THREADS")}
    command = [sys.executable, "-c", "from harmonize.study.cli import app; app()", *arguments]
    watched = [sys.executable, Path(__file__).with_name("watch.py"), *command]
    done = subprocess.run(watched, cwd=folder, env=plain | variables, capture_output=True)
    if done.returncode:
        raise RuntimeError(done.stderr.decode())
    return json.loads(done.stdout)


@contextmanager
def hospitals(rows: int) -> Iterator[Path]:
    """The demo's study, with so many rows in its two files together."""
    with TemporaryDirectory() as name:
        yield write_demo(Path(name), max(rows // 2, 300)).parent


def threads(size: float) -> Iterator[dict]:
    for name, rows, mechanism in (("demo", 8000, "lookalike"), ("smaller", 4500, "certified")):
        with hospitals(round(rows * size)) as folder:
            study = folder / "study.toml"
            study.write_text(study.read_text().replace('"lookalike"', f'"{mechanism}"'))
            turns = [
                [
                    harmonize(folder, *RUN, **way)["seconds"]
                    for way in ({}, {"OMP_NUM_THREADS": "1"})
                ]
                for _ in range(REPEATS if size == 1 else 1)
            ]
        unset, one = (", ".join(map(str, times)) for times in zip(*turns, strict=True))
        yield {
            "study": f"{name}: {rows * size:,.0f} rows, {mechanism}",
            "no variable set, seconds": unset,
            "OMP_NUM_THREADS=1, seconds": one,
        }


def scale(size: float) -> Iterator[dict]:
    """`run` has two groups, and `apply` gets as many rows as both."""
    for rows in (round(72_000 * size), round(720_000 * size)):
        with hospitals(rows) as folder:
            north = (folder / "north.csv").read_text()
            (folder / "new.csv").write_text(north + north.partition("\n")[2].replace("P", "Q"))
            for command in (RUN, APPLY):
                yield {"command": command[0], "rows": f"{rows:,}", **harmonize(folder, *command)}


def vectors(size: float) -> Iterator[dict]:
    """Noise around a point for each of 6 speakers, plus one for each of 10 words."""
    rng, rows, columns = np.random.default_rng(0), round(100_000 * size), 768
    labels = pd.DataFrame(rng.integers([6, 10], size=(rows, 2)), columns=["speaker", "word"])
    x = rng.standard_normal((rows, columns), np.float32)
    for _, codes in labels.items():
        x += 0.3 * rng.standard_normal((10, columns), np.float32)[codes]
    with TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "vectors.npy", x)
        labels.to_csv(folder / "labels.csv", index=False)
        (folder / "study.toml").write_text(VECTORS)
        yield {"vectors": f"{rows:,} × {columns}", **harmonize(folder, *RUN)}
