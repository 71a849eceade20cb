"""Mechanisms stored by a released version must keep opening, and release the same rows.

`stored/format-N` was written by the first version with that format, from the demo's generated
tables. Never rewrite one: add a folder for each new format.
"""

from pathlib import Path

import pandas as pd
import pytest

import harmonize

STORED = sorted(Path(__file__).parent.glob("stored/format-*/*/restricted"))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("folder", [path.parent for path in STORED], ids=lambda path: path.name)
def test_a_stored_mechanism_releases_what_it_did(folder):
    released = harmonize.apply(folder, folder.parent / "rows.csv", group="north", keep_order=True)
    expected = pd.read_csv(folder / "released.csv", dtype=released.dtypes.to_dict())
    pd.testing.assert_frame_equal(released, expected)


def test_every_format_has_stored_examples():
    from harmonize.study.sanitizer import FORMAT_VERSION

    assert {path.parts[-3] for path in STORED} == {f"format-{n + 1}" for n in range(FORMAT_VERSION)}
