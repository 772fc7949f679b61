import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pqsvm.study.examples import Roles, training_examples
from pqsvm.tables import limits
from pqsvm.tables.readers import read_table
from pqsvm.tables.schema import NumberColumn, Schema, TextColumn
from pqsvm.tables.table import ReadOptions

CLEAN = "body_mass,town,kind\n1200.5,São Paulo,a\n,Málaga,b\n-3,São Paulo,a\n"
SEMICOLONS = CLEAN.replace(",", ";")
SCHEMA = Schema([NumberColumn("body_mass")], [TextColumn("town", ["Málaga", "São Paulo"])])
CODED = [[1200.5, 1], [np.nan, 0], [-3, 1]]
FRAME = pd.DataFrame(
    {"body_mass": [1200.5, None, -3], "town": ["São Paulo", "Málaga", "São Paulo"]}
)

SPELLINGS = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "decimal comma": SEMICOLONS.replace(".", ",").encode(),
    "thousands point": SEMICOLONS.replace("1200.5", "1.200,5").encode(),
    "thousands comma": CLEAN.replace("1200.5", '"1,200.5"').encode(),
    "thousands space": SEMICOLONS.replace("1200.5", "1\xa0200,5").encode(),
    "sep line": ("sep=;\n" + SEMICOLONS).encode(),
    "title": ("Masses, by town\n\nSource,lab,\n" + CLEAN).encode(),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n").encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "trailing separator": CLEAN.replace("\n", ",\n").encode(),
    "names": CLEAN.replace("body_mass,town", "Body Mass,TOWN").encode(),
    "values": CLEAN.replace("-3,São", "−3,sa\u0303o").replace("\n,", "\nN/A,").encode(),
    "totals": (CLEAN + "Total,,3\n").encode(),
}


@pytest.fixture
def coded(tmp_path):
    def read(data, name="t.csv", schema=SCHEMA, **options):
        if data is not None:
            (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return schema.encode(read_table(tmp_path / name, schema.names, ReadOptions(**options)))[0]

    return read


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_clean_files_numbers(coded, spelling):
    assert_array_equal(coded(SPELLINGS[spelling]), CODED)


def test_gzip_parquet_and_workbook_give_the_same(coded, tmp_path):
    assert_array_equal(coded(gzip.compress(CLEAN.encode(), mtime=0), "t.CSV.gz"), CODED)
    assert_array_equal(coded(FRAME.to_parquet(), "t.parquet"), CODED)
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Read me": ["notes"]}).to_excel(book, sheet_name="Notes", index=False)
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    assert_array_equal(coded(None, "t.xlsx"), CODED)
    assert read_table(tmp_path / "t.xlsx", ["town"]).lines.tolist() == [4, 5, 6]
    with pytest.raises(ValueError, match=r"no sheet 'Dat'\. Did you mean 'Data'"):
        coded(None, "t.xlsx", sheet="Dat")


def test_an_ambiguous_mark_is_settled_by_other_columns_or_asked_for(coded):
    schema = Schema([NumberColumn("x")])
    assert coded("x;z\n1.234;0,5\n", schema=schema) == 1234
    assert coded("x;z\n1.234;0.5\n", schema=schema) == 1.234
    assert coded("x,z\n1.234,a\n", schema=schema) == 1.234
    assert coded("x;z\n1,234;a\n", schema=schema, decimal=",") == 1.234
    with pytest.raises(ValueError, match=r"line 2, column 'x': '1,234'.*--decimal"):
        coded("x;z\n1,234;a\n", schema=schema)


def test_a_word_for_missing_can_be_added(coded):
    assert_array_equal(coded(CLEAN.replace("\n,", "\n-999,"), missing=("-999",)), CODED)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("t.csv", CLEAN.replace("-3", "low"), "line 4, column 'body_mass': 'low' is not a number"),
        ("t.csv", CLEAN.replace("-3", "1_0"), "'1_0' is not a number"),
        ("t.csv", CLEAN.replace("-3", "1e999"), "line 4.*too large"),
        ("t.csv", CLEAN.replace(",b", ",b,c"), "line 3: the row has 4 cells"),
        ("t.csv", CLEAN.replace(",b", ""), "line 3: the row has 2 cells"),
        ("t.csv", CLEAN.replace(",b", ',"b'), "line 3: a quotation mark"),
        ("t.csv", CLEAN.replace("kind", "town"), "2 columns named 'town'"),
        ("t.csv", CLEAN.replace("town", "towns"), "no column 'town'. Did you mean 'towns'"),
        ("t.csv", "1,2,a\n3,4,b\n", "no header.*--no-header"),
        ("t.csv", "body_mass,town\n", "no rows"),
        ("t.csv", "", "is empty"),
        ("t.csv", bytes(range(256)), "not text"),
        ("t.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged"),
        ("t.xlsx", CLEAN, "not a workbook"),
        ("t.parquet", CLEAN, "not a Parquet file"),
        pytest.param(
            "t.parquet",
            FRAME.to_parquet(compression=None).replace(b"laga", b"l\xffga"),
            "damaged",
            id="broken text in Parquet",
        ),
        ("t.svm", "1 1:2\n\n-1 2:x\n1 1:1\n", "line 3: expected"),
        ("t.svm", "1 2000000000:1\n", "Too many columns"),
    ],
)
def test_a_bad_file_is_refused_with_its_place_and_cause(coded, name, data, message):
    with pytest.raises(ValueError, match=message):
        coded(data, name)


def test_libsvm_keeps_labels_as_typed_and_fits_the_models_width(coded, tmp_path):
    text = "# reviews\n+1 1:0.5 4:2\n-1 2:1 # short\n"
    X = coded(text, "a9a", Schema(sparse_width=3))
    assert_array_equal(X.toarray(), [[0, 0.5, 0], [0, 0, 1]])
    assert read_table(tmp_path / "a9a").texts("label") == ["+1", "-1"]


def test_a_merged_cell_fills_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in ([], [None, "subject", "x"], [None, "A", 1], [None, None, 2], [None, None, 3]):
        book.active.append(row)
    book.active.merge_cells("B3:B4")
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx").texts("subject") == ["A", "A", ""]


def test_one_far_off_cell_does_not_make_a_huge_sheet(coded, tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "x", 1
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(ValueError, match="Too many cells"):
        coded(None, "t.xlsx")


@pytest.mark.parametrize(
    ("limit", "what"), [("ROWS", "rows"), ("COLUMNS", "columns"), ("CELLS", "cells")]
)
def test_a_table_past_a_limit_is_refused(coded, monkeypatch, limit, what):
    monkeypatch.setattr(limits, limit, 1)
    for name, data in (("t.csv", CLEAN), ("t.parquet", FRAME.to_parquet())):
        with pytest.raises(ValueError, match=f"Too many {what}"):
            coded(data, name)


def test_packed_files_are_limited_by_their_unpacked_size(coded, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "FILE_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 100_000)
    for name, data in (("t.xlsx", None), ("t.csv.gz", gzip.compress(b" " * 100_000))):
        with pytest.raises(ValueError, match="once unpacked"):
            coded(data, name)


PIECES = st.sampled_from([*'",;\t\n\r .-%\0é', "kind", "1", "2,5", "NA", "1e400", "1:", "\ufeff"])


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.integers(0, 90), st.integers(0, 9), PIECES), max_size=6), st.booleans()
)
def test_a_mangled_table_is_read_or_refused_in_one_line(tmp_path_factory, edits, libsvm):
    text = "1 1:2 3:4\n-1 2:1\n1 3:1\n" if libsvm else CLEAN + "7,Málaga,b\n"
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    path = tmp_path_factory.getbasetemp() / ("mangled.svm" if libsvm else "mangled.csv")
    path.write_bytes(text.encode())
    try:
        examples = training_examples(
            read_table(path, ["kind"]), Roles("label" if libsvm else "kind")
        )
    except ValueError as error:
        assert path.name in str(error) and "\n" not in str(error)
    else:
        assert examples.X.shape[0] == len(examples.y) >= 2
