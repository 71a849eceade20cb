"""Publish groups' tables so that each keeps one label predictable and another hidden.

The names in `__all__` are the stable API. They are imported on first use, to keep start-up quick.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING

from harmonize.core import InputError

if TYPE_CHECKING:
    from harmonize.sanitize import Sanitize
    from harmonize.study.api import Audit, Result, apply, audit_release, check, run

__all__ = ["Audit", "InputError", "Result", "Sanitize", "apply", "audit_release", "check", "run"]


def __getattr__(name: str) -> object:
    if name in __all__:
        module = "harmonize.sanitize" if name == "Sanitize" else "harmonize.study.api"
        return getattr(import_module(module), name)
    raise AttributeError(f"module 'harmonize' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


class _EarlierPaths:
    """Imports a module by the path that it had in an earlier release, for programs and pickles."""

    MOVED = (
        {name: f"core.{name}" for name in ("rows", "sharing")}
        | {name: f"common.{name}" for name in ("errors", "files", "threads")}
        | {"mechanisms.base": "core.mechanism", "mechanisms.adversarial": "core.adversarial"}
        | {"nn": "core", "nn.networks": "core.networks", "nn.classifiers": "common.classifiers"}
        | {"audit.metrics": "common.metrics", "release": "audit.publishing"}
    )

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        moved = name.startswith("harmonize.") and name.removeprefix("harmonize.") in self.MOVED
        return ModuleSpec(name, self) if moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = self.MOVED[module.__name__.removeprefix("harmonize.")]
        sys.modules[module.__name__] = import_module(f"harmonize.{path}")


sys.meta_path.insert(0, _EarlierPaths())
