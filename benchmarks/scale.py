"""Time and peak memory of `harmonize run` and `harmonize apply`, at two sizes ten times apart."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

SIZES = (72_000, 720_000)
HARMONIZE = "from harmonize.study.cli import app; app()"
# The tables are made in a process of their own: a child's peak memory starts from its parent's.
GENERATE = (
    "import sys, pathlib; from harmonize.study.demo import write_demo; "
    "write_demo(pathlib.Path(), int(sys.argv[1]))"
)


def python(code: str, *arguments: str, folder: Path) -> dict[str, float]:
    """Run code in a new interpreter. Return its wall time and its peak resident memory."""
    start = time.perf_counter()
    with (folder / "log").open("w") as log:
        command = [sys.executable, "-c", code, *arguments]
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError((folder / "log").read_text())
    unit = 1 if sys.platform == "darwin" else 1024  # of ru_maxrss, in bytes
    return {
        "seconds": round(time.perf_counter() - start, 1),
        "peak_gb": round(usage.ru_maxrss * unit / 1e9, 2),
    }


def measure(sizes: Sequence[int] = SIZES) -> list[dict]:
    """A record for each command and size. `run` has two groups, and `apply` gets as many rows."""
    commands = {
        "run": ["study.toml", "--out", "release"],
        "apply": ["release", "new.csv", "--group", "north", "--out", "applied.csv"],
    }
    records = []
    for rows in sizes:
        with TemporaryDirectory() as name:
            folder = Path(name)
            python(GENERATE, str(rows // 2), folder=folder)
            north = (folder / "north.csv").read_text()
            (folder / "new.csv").write_text(north + north.partition("\n")[2].replace("P", "Q"))
            for command, arguments in commands.items():
                cost = python(HARMONIZE, command, *arguments, folder=folder)
                records.append({"command": command, "rows": rows, **cost})
    return records


if __name__ == "__main__":
    for record in measure():
        print("{command:5} {rows:9,} rows {seconds:7.1f} s {peak_gb:5.2f} GB".format(**record))
