"""Finished tasks on disk, under a key of their data, their settings and the code that ran."""

import hashlib
import os
import pickle
import uuid
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xgboost

PACKAGE = Path(__file__).parents[1]
SOURCES = (
    "sharing.py", "audit/*.py", "data/*.py", "mechanisms/*.py",
    "experiments/tasks.py", "experiments/unified.py",
)  # fmt: skip
LIBRARIES = ("concept-erasure", "numpy", "pandas", "scikit-learn", "scipy", "torch")


def versions() -> dict[str, str]:
    """The libraries that scores depend on."""
    return {name: version(name) for name in LIBRARIES} | {"xgboost": xgboost.__version__}


@cache
def code_digest(package: Path = PACKAGE) -> str:
    """A checksum of the source that computes scores."""
    files = sorted(path for pattern in SOURCES for path in package.glob(pattern))
    return hashlib.sha256("".join(path.read_text("utf-8") for path in files).encode()).hexdigest()


def write_whole(path: Path, content: bytes) -> None:
    """Write a file so that it is never seen in part."""
    write_together({path: content})


def write_together(files: dict[Path, bytes]) -> None:
    """Write every file beside its place, then rename them all: a full disk replaces nothing."""
    drafts = {path: path.with_name(f".{uuid.uuid4().hex}.part") for path in files}
    try:
        for path, draft in drafts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(files[path])
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


@dataclass(frozen=True)
class Cache:
    """Each entry starts with its own checksum; one that fails it counts as missing."""

    folder: Path

    def load(self, key: str) -> Any:
        """The stored value. Raises KeyError if there is none that is whole."""
        path = self.folder / key
        content = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(content[32:]).digest() != content[:32]:
            raise KeyError(key)
        return pickle.loads(content[32:])

    def store(self, key: str, value: Any) -> None:
        content = pickle.dumps(value)
        write_whole(self.folder / key, hashlib.sha256(content).digest() + content)
