"""Reports: one HTML page of aggregates, with no script and nothing to fetch, and its summary."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup, escape

from harmonize.data.tables.table import number_text
from harmonize.study.overview import notes
from harmonize.study.verdict import percent, round_up

SENTENCES = ("headline", "attack", "exposure", "odds", "certificate")


def summary(name: str, figures: Mapping[str, Any]) -> str:
    """The verdict on each secret of a release, and on its utility, for a terminal."""
    verdicts, overall = [s["verdict"] for s in figures["secrets"].values()], figures["verdict"]
    lines = [f"{name}: " + "\n  ".join(filter(None, map(v.get, SENTENCES))) for v in verdicts]
    if overall["utility"]:
        lines.append(f"  {overall['utility']}")
    if overall.get("at_home"):
        lines.append(f"  A site that has its own labels can settle this: {overall['at_home']}")
    return "\n".join(lines)


def _prose(text: str) -> Markup:
    """Escaped text, with study keys in backticks set as code."""
    return Markup(re.sub(r"`([\w. -]+)`", r"<code>\1</code>", str(escape(text))))


def stamp() -> dict[str, str]:
    """When a report is made, and by which version."""
    return {"date": f"{datetime.now(UTC):%Y-%m-%d}", "version": version("harmonize-privacy")}


def render(template: str, audit: Mapping[str, Any], **more: object) -> str:
    """Names and values from the user's files are escaped in HTML, so they stay text."""
    templates = Environment(
        loader=PackageLoader("harmonize.study"),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "score": "{:.3f}".format,
        "count": "{:,}".format,
        "width": "{:.1%}".format,
        "share": lambda share: f"{share:.1%}" if share >= 0.001 else "under 0.1%",
        "number": number_text,
        "percent": percent,
        "bound": round_up,
        "prose": _prose,
    }
    return templates.get_template(template).render(**audit, **more, notes=notes(audit))


def write_report(folder: Path, audit: Mapping[str, Any], page: str) -> None:
    text = json.dumps(audit, indent=2, allow_nan=False)
    (folder / "audit.json").write_text(text + "\n", encoding="utf-8")
    (folder / "report.html").write_text(page, encoding="utf-8")
