"""The README's results are copies of what notebooks 7, 8 and 12 work out and save."""

from harmonize.experiments.results import Results


def blocks(results: Results) -> dict[str, str]:
    """The text for each of the README's markers, with links as seen from its folder."""
    paths = (results.folder / f"tables/{name}.md" for name in ("summary", "headline", "standings"))
    return {p.stem: p.read_text("utf-8").replace("](../", "](") for p in paths if p.is_file()}
