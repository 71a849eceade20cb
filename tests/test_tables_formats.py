"""Other programs' formats and code pages give the same table as a clean CSV file."""

import bz2
import lzma
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

from harmonize.common.errors import InputError
from harmonize.data.tables import ReadOptions, read_table
from tests.test_tables import BODY, CLEAN, EXPECTED

FILES = Path(__file__).with_name("tables")  # EXPECTED, as xlwt and odfpy wrote it
PLAIN = EXPECTED.astype({"name": object, "sex": object})
ARFF = """% a remark
@RELATION ward
@attribute name string
@attribute 'sex' {F, M}
@attribute income integer
@attribute rate real
@attribute seen date "yyyy-MM-dd"
@data
""" + BODY.replace(",,", ",?,")
WRITERS = {
    "stata 114": lambda path: EXPECTED.to_stata(path, write_index=False),
    "stata 118": lambda path: EXPECTED.to_stata(path, write_index=False, version=118),
    "sav": lambda path: pyreadstat.write_sav(PLAIN, path),
    "zsav": lambda path: pyreadstat.write_sav(PLAIN, path, compress=True),
    "xpt 5": lambda path: pyreadstat.write_xport(PLAIN, path, file_format_version=5),
    "xpt 8": lambda path: pyreadstat.write_xport(PLAIN, path),
    "arff": lambda path: path.write_bytes(ARFF.encode()),
    "xls": lambda path: path.write_bytes((FILES / "clean.xls").read_bytes()),
    "ods": lambda path: path.write_bytes((FILES / "clean.ods").read_bytes()),
    "bzip2": lambda path: path.write_bytes(bz2.compress(CLEAN.encode())),
    "xz": lambda path: path.write_bytes(lzma.compress(CLEAN.encode())),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


@pytest.mark.parametrize("form", WRITERS)
def test_every_format_reads_the_same(path, form):
    WRITERS[form](path)
    assert_frame_equal(read_table(path).frame, EXPECTED)


@pytest.mark.parametrize("form", WRITERS)
def test_a_cut_off_file_is_refused(path, form):
    WRITERS[form](path)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) * 3 // 4])
    with pytest.raises(InputError, match="cut off"):
        read_table(path)


@pytest.fixture
def survey(path):
    pyreadstat.write_sav(
        pd.DataFrame({"sex": [1, 2, 9, 1], "age": [30, 99, 41, 52]}),
        path,
        variable_value_labels={"sex": {1: "man", 2: "woman", 9: "?!"}, "age": {99: "Refused"}},
        missing_ranges={"sex": [9]},
    )
    return lambda **options: read_table(path, ReadOptions(**options))


def test_labels_make_categories_and_missing_codes_gaps(survey):
    table = survey()
    assert table.frame["sex"].tolist() == ["man", "woman", np.nan, "man"]
    assert table.frame["age"].tolist() == [30, 99, 41, 52]
    assert "99 'Refused'" in table.notes[0]


def test_keys_name_a_code_or_its_label(survey):
    for marker in (99, "refused"):
        assert survey(missing={"AGE": [marker]}).frame["age"].isna().tolist() == [0, 1, 0, 0]
    frame = survey(types={"sex": "numeric", "age": "categorical"}).frame
    assert frame.loc[1].tolist() == [2, "Refused"]


def test_statas_months_small_floats_and_lettered_gaps(path):
    frame = pd.DataFrame({"month": pd.to_datetime(["2021-09", None]), "x": np.float32([0.1, 2])})
    frame.to_stata(path, write_index=False, convert_dates={"month": "tm"})
    frame = read_table(path).frame
    assert frame.to_dict("list") == {"month": [pd.Timestamp("2021-09"), pd.NaT], "x": [0.1, 2]}
    pyreadstat.write_dta(pd.DataFrame({"x": [1, "a"]}), path, missing_user_values={"x": ["a"]})
    assert read_table(path).frame["x"].isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("write", "shown", "number"),
    [
        (pyreadstat.write_dta, "%tdDD/NN/CCYY", 22_538),  # days since 1960
        (pyreadstat.write_dta, "%tcDDmonCCYY_HH:MM", 22_538 * 86_400_000),
        (pyreadstat.write_xport, "MONYY7.", 22_538),
        (pyreadstat.write_sav, "MOYR8", 160_313 * 86_400),  # seconds since 14 October 1582
    ],
)
def test_a_number_shown_as_a_date_is_a_date(path, write, shown, number):
    write(pd.DataFrame({"a": [float(number)]}), path, variable_format={"a": shown})
    assert read_table(path).frame["a"][0] == pd.Timestamp("2021-09-15")


def words_file(path, words, encoding):
    path.write_bytes("".join(["word;n\n", *(f"{w};1\n" for w in words * 30)]).encode(encoding))


@pytest.mark.parametrize(
    "words",
    [
        "François Hélène Noël à côté œuf créée",
        "Müller Größe Søren Næss Jyväskylä Pöytyä",
        "João Conceição regiões Muñoz 1º Niccolò così",
        "µg/m² 37°C m³ it’s “so”",
    ],
)
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_western_text_needs_no_key(path, words, encoding):
    words_file(path, words.split(), encoding)
    assert set(read_table(path).frame["word"]) == set(words.split())


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        ("Dvořák Černý Plzeň", "cp1250"),
        ("Łódź Kraków Wałęsa", "cp1250"),
        ("Győr Pécs", "cp1250"),
        ("Москва женский", "cp1251"),
        ("м ж", "cp1251"),
        ("Kadın Erkek", "cp1254"),
        ("男 女", "gbk"),
        ("東京 大阪", "shift_jis"),
        ("Müller José", "cp850"),
        ("plain words", "utf-16-le"),
    ],
)
def test_another_code_page_is_refused_until_it_is_named(path, words, encoding):
    words_file(path, words.split(), encoding)
    with pytest.raises(InputError, match="`encoding`"):
        read_table(path)
    assert set(read_table(path, ReadOptions(encoding=encoding)).frame["word"]) == set(words.split())


def test_an_old_stata_file_in_another_code_page(path):
    pd.DataFrame({"town": ["Москва".encode("cp1251").decode("latin-1")]}).to_stata(path)
    with pytest.raises(InputError, match="`encoding`"):
        read_table(path)
    assert read_table(path, ReadOptions(encoding="cp1251")).frame["town"][0] == "Москва"
