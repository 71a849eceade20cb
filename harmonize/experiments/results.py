"""A results folder: the tables of one run, and the record of where they came from."""

import hashlib
import json
import os
import platform
import subprocess
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import cpu_count

from harmonize.common.errors import InputError
from harmonize.experiments import paper
from harmonize.experiments.cache import write
from harmonize.experiments.plan import ADVERSARIAL, RAW, Size

RECORD = "provenance.json"
NAMES = ("dataset", "mechanism", "setting", "group", "column", "across", "up")  # always text
# Folders of versions 0.1 and 0.2 have no table of settings. These are what those versions ran.
EARLIER = {"alpha": 1.0, "lambda_u": 1.0, "rounds": 2, "steps": 1500}
EARLIER_TUNED = {"census": {"lambda_p": 3.0}, "synthetic": {"lambda_p": 0.5, "lambda_u": 0.2}}


def machine() -> dict[str, Any]:
    """The commit, the date, and the hardware of this run."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    try:
        changed = "-changed" if _git("status", "-s", "harmonize") else ""
        commit = _git("rev-parse", "HEAD") + changed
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


def read_csv(content: bytes) -> pd.DataFrame:
    types = dict.fromkeys(NAMES, "str")
    return pd.read_csv(BytesIO(content), dtype=types, keep_default_na=False, na_values=[""])


def save(folder: Path, tables: Mapping[str, pd.DataFrame], record: Mapping[str, Any]) -> None:
    """Replace an earlier run's tables, and last write a record that holds each one's checksum."""
    earlier = Results(folder).record["files"] if (folder / RECORD).is_file() else {}
    files = {f"{name}.csv": csv_bytes(table) for name, table in tables.items()}
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    files[RECORD] = (json.dumps({**record, "files": sums}, indent=2) + "\n").encode()
    for name, content in files.items():
        write(folder / name, content)
    for name in set(earlier) - set(files):
        (folder / Path(name).name).unlink(missing_ok=True)


class Results:
    """`results["scores"]` is a table of the folder, checked against the run's record.

    `place` is that folder, or the one above it.
    """

    def __init__(self, place: str | os.PathLike[str]) -> None:
        self.folder = Path(place) if Path(place, RECORD).is_file() else Path(place, "results")
        if not (self.folder / RECORD).is_file():
            raise InputError(f"{self.folder} holds no results. Run `make reproduce`.")
        self.record = json.loads((self.folder / RECORD).read_text("utf-8"))
        self.earlier = "settings.csv" not in self.record["files"]
        if "measured" not in self.record:
            self.record |= _from_first_format(self.record)

    @property
    def datasets(self) -> list[str]:
        return list(self.record["data"])

    @property
    def size(self) -> Size:
        return Size(self.record["seeds"], self.record["rows"], self.record["steps"])

    def __iter__(self) -> Iterator[str]:
        return iter(
            dict.fromkeys([*(Path(name).stem for name in self.record["files"]), "settings"])
        )

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name == "settings" and self.earlier:
            return pd.DataFrame(self._earlier_settings())
        path = self.folder / f"{name}.csv"
        content = path.read_bytes()
        if hashlib.sha256(content).hexdigest() != self.record["files"][path.name]:
            raise InputError(
                f"{path} is not the file that its run wrote. Restore it, or run `make reproduce`."
            )
        table = read_csv(content)
        if name == "balance" and "share" in table:  # the first format: two classes, by their share
            majority = 0.5 + (table["share"] - 0.5).abs()
            return table.assign(mechanism=RAW.mechanism, classes=2, majority=majority)
        return table

    def _earlier_settings(self) -> Iterator[dict[str, Any]]:
        scored = self["scores"].query("setting in ('calibrated', 'literal')")
        tried = self["calibration"].query("chosen") if "calibration" in list(self) else None
        for names in scored[list(NAMES[:3])].drop_duplicates().to_dict("records"):
            dataset, mechanism, setting = names.values()
            used = EARLIER | self.record["parameters"][dataset].get(mechanism, {})
            used |= {"steps": self.size.steps or used["steps"]} | EARLIER_TUNED.get(dataset, {})
            if tried is not None:
                used["lambda_p"] = tried.query("mechanism == @mechanism")["lambda_p"].iloc[0]
            used |= paper.WEIGHTS if setting == "literal" else {}
            yield names | used | {"parameters": json.dumps(used)}


def _from_first_format(record: Mapping[str, Any]) -> dict[str, Any]:
    """What the record of version 0.1 leaves unsaid. Its scores serve the paper's tables."""
    rows, names = sum(record["rows"]), [RAW.mechanism, *ADVERSARIAL]
    return {
        "rows": rows,
        "steps": None,
        "people": dict.fromkeys(record["data"], rows),
        "sources": {name: name for name in record["data"]},
        "mechanisms": {},
        "parameters": {name: {} for name in record["data"]},
        "measured": {name: {"accuracy": names, "auxiliary": names} for name in record["data"]},
    }
