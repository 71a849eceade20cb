"""The README's example runs as it is printed."""

import re
from pathlib import Path

import numpy as np

README = (Path(__file__).parents[1] / "README.md").read_text("utf-8")


def test_twenty_lines_of_the_core_hide_one_column_and_keep_another():
    [example] = re.findall(r"^```python\n(.*?)^```", README, re.DOTALL | re.MULTILINE)
    assert len(example.splitlines()) <= 20
    assert set(re.findall(r"from harmonize\.(\w+)", example)) == {"core"}
    names = {}
    exec(example, names)
    for group, hidden, kept in (("north", 0, 1), ("south", 2, 3)):
        raw, public = names[group], names[f"public_{group}"]
        links = [abs(np.corrcoef(raw[:, i], public[:, i])[0, 1]) for i in (hidden, kept)]
        assert public.shape == raw.shape and links[0] < 0.6 < 0.8 < links[1]
