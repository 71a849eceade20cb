"""A table goes out as it came in. Other libraries read back what we write."""

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

from harmonize import InputError
from harmonize.data.tables import ReadOptions, check_writable, read_table, write_csv, write_table
from harmonize.data.tables.gaps import KIND, kinds_of
from harmonize.data.tables.options import ANY_TEXT

FORMATS = ["csv", "parquet", "dta", "sav", "xlsx"]
TEXT = """town,turnover,share,seen,at,hours,unasked
≥65,55000000000,0.25,2024-01-31,2024-01-31 08:30:00,N,
=1+1,1700884855000,-1.5,,2024-02-01 00:00:00,40,
NA,-3,,1959-12-05,,N,
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


def read_text(path, text, **options):
    path.write_text(text, "utf-8")
    return read_table(path, ReadOptions(**options))


def with_kinds(table, name):
    return table.frame.assign(**{name + KIND: kinds_of(table.frame[name], table.gaps[name])})


def test_whole_numbers_are_written_whole(path):
    write_csv(pd.DataFrame({"a": [5.5e10, 1.700884855e12, -2e20, 0.5]}), path)
    assert path.read_text().split() == ["a", "55000000000", "1700884855000", f"-2{'0' * 20}", "0.5"]


def test_a_csv_file_comes_back_as_it_was_written(path):
    table = read_text(path, TEXT, missing=["N"])
    write_table(table.frame, path, "csv", table.legends)
    assert path.read_text("utf-8") == TEXT.replace("=1", "'=1")


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_holds_the_same_table(path, form):
    table = read_text(path, TEXT, missing=["N"])
    write_table(table.frame, path, form, table.legends)
    assert_frame_equal(read_table(path, ReadOptions(missing=["N"])).frame, table.frame)


def test_times_of_day_are_numbers_within_and_times_in_the_file(path):
    text = "a\n" + "".join(f"{hour:02}:15\n" for hour in range(24))
    table = read_text(path, text)
    assert table.frame["a"][2] == 2 * 3600 + 15 * 60
    write_table(table.frame + 20, path, "csv", table.legends)
    assert path.read_text() == text


def test_each_kind_of_gap_keeps_its_word(path):
    text = "a,b\n1,0\nrefused,0\n,0\nskipped,0\nskipped,0\n"
    table = read_text(path, text, missing=["refused", "skipped"])
    frame = with_kinds(table, "a")
    write_table(frame, path, "csv", table.legends)
    assert path.read_text() == text
    write_table(frame, path, "parquet", table.legends)
    assert pd.read_parquet(path)["a" + KIND].fillna("").tolist()[1:4] == ["refused", "", "skipped"]
    write_table(frame, path, "dta", table.legends)
    found, meta = pyreadstat.read_dta(path, user_missing=True)
    assert found["a"].fillna("").tolist() == [1, "a", "", "b", "b"]
    assert meta.variable_value_labels == {"a": {"a": "refused", "b": "skipped"}}


def test_any_text_among_numbers_can_be_taken_for_a_gap(path):
    table = read_text(path, "a,b\n" + "1,x\n" * 30 + "refused,y\n", missing=[ANY_TEXT])
    assert table.frame.iloc[-1].isna().tolist() == [True, False]


@pytest.fixture
def survey(path):
    pyreadstat.write_sav(
        pd.DataFrame({"sex": [2, 5, 9, 2], "age": [30, 98, 99, 52], "town": [1, 1, 1, 7]}),
        path,
        column_labels={"sex": "Sex at birth", "age": "Age in years"},
        variable_value_labels={
            "sex": {2: "man", 5: "woman", 9: "Refused"},
            "age": {98: "Unknown", 99: "Refused"},
            "town": {1: "Ayr", 7: "Tiny hamlet"},
        },
        missing_ranges={"sex": [9], "age": [98, 99]},
    )
    return read_table(path)


def test_spss_gets_its_own_codes_labels_and_missing_values_back(path, survey):
    write_table(with_kinds(survey, "age")[:3], path, "sav", survey.legends)
    found, meta = pyreadstat.read_sav(path, user_missing=True)
    assert found.to_dict("list") == {"sex": [2, 5, 9], "age": [30, 98, 99], "town": [1, 1, 1]}
    assert meta.column_labels == ["Sex at birth", "Age in years", None]
    assert meta.variable_value_labels == {
        "sex": {2: "man", 5: "woman", 9: "Refused"},
        "age": {98: "Unknown", 99: "Refused"},
        "town": {1: "Ayr"},  # the label of a value that is not published may name a person
    }
    assert pyreadstat.read_sav(path)[0]["age"].isna().tolist() == [False, True, True]


def test_stata_and_parquet_get_the_labels_too(path, survey):
    frame = survey.frame.assign(town=["Ayr", "(withheld)", "Ayr", "Ayr"])
    write_table(frame, path, "dta", survey.legends)
    with pd.read_stata(path, iterator=True) as reader:
        assert reader.variable_labels()["sex"] == "Sex at birth"
        assert reader.read()["town"].tolist() == frame["town"].tolist()
    assert pyreadstat.read_dta(path)[0]["sex"].tolist()[:2] == [2, 5]
    write_table(frame, path, "parquet", survey.legends)
    found = pd.read_parquet(path)
    assert found["sex"].tolist() == ["man", "woman", "Refused", "man"]
    assert found.attrs["labels"]["age"] == "Age in years"


def test_text_is_never_a_formula_in_a_workbook(tmp_path):
    texts = ["=1+1", "#REF!", "@SUM(A1)", "007"]
    write_table(pd.DataFrame({"=name": texts}), tmp_path / "t.xlsx", "xlsx")
    cells = [cell for [cell] in openpyxl.load_workbook(tmp_path / "t.xlsx").active]
    assert [(c.value, c.data_type) for c in cells] == [(t, "s") for t in ["=name", *texts]]


@pytest.mark.parametrize("form", ["dta", "sav"])
def test_a_name_that_the_format_cannot_hold_stays_in_the_label(path, form):
    write_table(pd.DataFrame({"2nd visit (days)": np.arange(3)}), path, form)
    meta = getattr(pyreadstat, f"read_{form}")(path)[1]
    assert meta.column_names_to_labels == {"v2nd_visit__days_": "2nd visit (days)"}
    with pytest.raises(InputError, match="two columns would be called 'a_b'"):
        check_writable(["a b", "a-b"], form)


@pytest.mark.parametrize("form", FORMATS)
def test_a_column_of_any_type_may_have_gaps_or_nothing_else(path, form):
    text = "text,n,word,day,time,id\n" + ",,?,,,1\n" * 120 + "x,1,2,2024-01-31,2024-01-31 08:30,2\n"
    table = read_text(path, text)
    for rows in (table.frame, table.frame[:3]):
        write_table(rows, path, form, table.legends)
        assert read_table(path, ReadOptions(header_row=1)).frame.to_csv() == rows.to_csv()


@pytest.mark.parametrize("form", ["dta", "sav"])
def test_codes_stay_numbers_beside_a_withheld_value(path, form):
    legends = read_text(path, "a,b\n170,1\n770,1\n").legends
    write_table(pd.DataFrame({"a": ["170", "(withheld)", "770"]}), path, form, legends)
    found, meta = getattr(pyreadstat, f"read_{form}")(path)
    assert found["a"].tolist() == [170, 771, 770]
    assert meta.variable_value_labels == {"a": {771: "(withheld)"}}
