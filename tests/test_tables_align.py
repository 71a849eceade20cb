"""Several files agree on names, types and spellings."""

import pandas as pd
import pytest

from harmonize.common.errors import InputError
from harmonize.data.tables import ReadOptions, align, match_name, match_value, tidy


def aligned(north, south, **options):
    frames = {"north": north, "south": south}
    tables = {key: tidy(pd.DataFrame(f), ReadOptions(**options)) for key, f in frames.items()}
    return align(tables).values()


def test_names_and_spellings_merge_with_a_note():
    north, south = aligned(
        {"Pay Band": [">50K", "<=50K"], "only": [1, 2]},
        {"pay_band": [">50K.", ">50K.", "<=50k"]},
    )
    assert south.frame["Pay Band"].tolist() == [">50K", ">50K", "<=50K"]
    assert north.frame["Pay Band"].dtype == south.frame["Pay Band"].dtype
    assert "'>50K.' as '>50K'" in south.notes[-1]
    assert (list(north.frame), north.notes) == (["Pay Band", "only"], [])


def test_the_tables_passed_in_are_unchanged():
    tables = {"a": tidy(pd.DataFrame({"x": ["u"]})), "b": tidy(pd.DataFrame({"x": ["u."]}))}
    align(tables)
    assert (tables["b"].frame["x"].tolist(), tables["b"].notes) == (["u."], [])


def test_numbers_become_the_other_files_codes():
    _, south = aligned({"zip": ["01001", "99501"]}, {"zip": [1001, 12345]})
    assert south.frame["zip"].tolist() == ["01001", "12345"]
    assert "categorical" in south.notes[0]


def test_an_empty_column_takes_the_others_type():
    north, south = aligned({"x": [None, None]}, {"x": ["a", "b"]})
    assert north.frame["x"].dtype == south.frame["x"].dtype
    assert north.frame["x"].isna().all()


def test_identifiers_keep_their_case():
    _, south = aligned({"id": ["aB"]}, {"id": ["Ab"]}, exact=["id"])
    assert south.frame["id"].tolist() == ["Ab"]
    _, south = aligned(*({"id": [f"{c}{i}" for i in range(200)]} for c in "Aa"))
    assert south.frame["id"][0] == "a0"


@pytest.mark.parametrize("values", [["F", "M"], ["2024-01-01", "2024-01-02"]])
def test_types_that_cannot_agree_are_an_error(values):
    with pytest.raises(InputError, match=r"'x'.*north.*south.*`types`"):
        aligned({"x": [1, 2]}, {"x": values})


def test_matching_needs_one_answer():
    assert match_name(" hours per week", ["age", "Hours_Per_Week"]) == "Hours_Per_Week"
    assert match_name("ab", ["a b", "a_b"]) is None
    assert match_value("o’neil.", ["O'Neil"]) == "O'Neil"
    assert match_value(7, ["07", "70"]) == "07"
    assert match_value(True, ["TRUE", "FALSE"]) == "TRUE"
    assert match_value("a", ["A", "a"]) == "a"
    assert match_value("A+", ["A-"]) is None
