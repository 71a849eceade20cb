"""A results folder: the tables of one run, and the record of where they came from."""

import hashlib
import json
import os
import platform
import subprocess
from collections.abc import Mapping
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import cpu_count

from harmonize.errors import InputError
from harmonize.experiments.cache import write_together

RECORD = "provenance.json"


def machine() -> dict[str, Any]:
    """The commit, the date, and the hardware of this run."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    try:
        commit = _git("rev-parse", "HEAD") + (
            "-changed" if _git("status", "-s", "harmonize") else ""
        )
    except (OSError, subprocess.CalledProcessError):
        commit = "unknown"
    return {
        "commit": commit,
        "date": datetime.now(UTC).date().isoformat(),
        "python": platform.python_version(),
        "hardware": {
            "system": f"{platform.system()} {platform.machine()}",
            "processor": names[0] if names else platform.processor(),
            "cores": cpu_count(),
        },
    }


def _git(*arguments: str) -> str:
    done = subprocess.run(["git", *arguments], capture_output=True, text=True, check=True)
    return done.stdout.strip()


def csv_bytes(table: pd.DataFrame) -> bytes:
    return table.round(4).to_csv(index=False, lineterminator="\n").encode()


def save(root: Path, tables: Mapping[str, pd.DataFrame], record: Mapping[str, Any]) -> None:
    """Write the tables, and a record that holds each one's checksum."""
    files = {f"{name}.csv": csv_bytes(table) for name, table in tables.items()}
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    files[RECORD] = (json.dumps({**record, "files": sums}, indent=2) + "\n").encode()
    write_together({root / "results" / name: content for name, content in files.items()})


class Results:
    """`results["scores"]` is a table of `root/results`, checked against the run's record."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.folder = Path(root) / "results"
        if not (self.folder / RECORD).is_file():
            raise InputError(f"{self.folder} holds no results. Run `make reproduce`.")
        self.record = json.loads((self.folder / RECORD).read_text("utf-8"))

    @property
    def datasets(self) -> list[str]:
        return list(self.record["data"])

    def __getitem__(self, name: str) -> pd.DataFrame:
        path = self.folder / f"{name}.csv"
        content = path.read_bytes()
        if hashlib.sha256(content).hexdigest() != self.record["files"][path.name]:
            raise InputError(
                f"{path} is not the file that its run wrote. Restore it, or run `make reproduce`."
            )
        return pd.read_csv(BytesIO(content))

    def __str__(self) -> str:
        """Names the run. It changes whenever any score does."""
        digest = hashlib.sha256(json.dumps(self.record["files"]).encode()).hexdigest()[:10]
        rows = " + ".join(f"{n:,}" for n in self.record["rows"])
        return f"Results `{digest}`: {' and '.join(self.datasets)} data, {rows} rows."
