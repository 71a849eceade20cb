"""Finished tasks on disk, and checksums of the code that their results depend on."""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cloudpickle
import xgboost

from harmonize.common.files import atomic

PACKAGE, STANDARD_LIBRARY = Path(__file__).parents[1], Path(inspect.__file__).parent
# What cannot change a score. A task's own module, in experiments/, is added to its key alone.
PRESENTATION = ("experiments", "study", "sanitize.py", "__init__.py")
LIBRARIES = ("concept-erasure", "numpy", "pandas", "scikit-learn", "scipy", "torch")


@cache
def versions() -> dict[str, str]:
    """The libraries that scores depend on."""
    return {name: version(name) for name in LIBRARIES} | {"xgboost": xgboost.__version__}


def sources(package: Path = PACKAGE) -> list[Path]:
    """The modules that every task may run."""
    paths = sorted(package.rglob("*.py"))
    return [path for path in paths if path.relative_to(package).parts[0] not in PRESENTATION]


@cache
def code_digest(package: Path = PACKAGE) -> str:
    return _digest(sources(package))


def own_code(thing: Any) -> str:
    """A checksum of the module that defines `thing`, and of the user's modules that it uses.

    Installed libraries and this package are not followed: `versions` and `code_digest` cover them.
    """
    if not getattr(module := sys.modules[thing.__module__], "__file__", None):  # a notebook
        return hashlib.sha256(cloudpickle.dumps(thing)).hexdigest()
    modules, top = [module], module.__name__.split(".")[0]
    for found in modules:
        for used in filter(None, map(inspect.getmodule, list(vars(found).values()))):
            path = Path(getattr(used, "__file__", None) or PACKAGE)
            library = "site-packages" in path.parts or path.is_relative_to(STANDARD_LIBRARY)
            theirs = path.is_relative_to(PACKAGE) or (
                library and used.__name__.split(".")[0] != top
            )
            if not theirs and used not in modules:
                modules.append(used)
    return _digest(sorted(Path(inspect.getfile(found)) for found in modules))


def _digest(paths: Iterable[Path]) -> str:
    content = b"".join(path.read_bytes().replace(b"\r\n", b"\n") for path in paths)
    return hashlib.sha256(content).hexdigest()


def write(path: Path, content: bytes) -> None:
    """Write a file so that it is never seen in part."""
    with atomic(path) as draft:
        draft.write_bytes(content)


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
        content = cloudpickle.dumps(value)
        write(self.folder / key, hashlib.sha256(content).digest() + content)
