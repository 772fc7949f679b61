"""The same twelve cases, as different programs and people save them."""

import bz2
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pqsvm.study.examples import Roles, held_out_examples, training_examples
from pqsvm.tables.readers import read_table
from pqsvm.tables.table import ReadOptions

A = [0.5, 2.25, 1.75, 3.5, 0.25, 2.5, 1.5, 4.75, 0.75, 3.25, 1.25, 2.75]
B = [7, 3, 15, 1, 9, 30, 12, 5, 21, 18, 26, 40]
KIND = ["no", "yes"] * 6
FRAME = pd.DataFrame({"a": A, "b": B, "kind": KIND})


def lines(form, rows=range(12)):
    return "".join(form.format(i=i + 1, a=A[i], b=B[i], k=KIND[i]) + "\n" for i in rows)


HEAD, BODY = "a,b,kind\n", lines("{a},{b},{k}")
TABS = BODY.replace(",", "\t")
FORMS = {
    "lined up": "a      b   kind\n" + lines("  {a:<6} {b:<3} {k} "),
    "spaces and tabs": "a b\tkind\n" + lines("{a}   {b}\t{k}"),
    "doubled tabs": "a\tb\tkind\n"
    + lines("{a}\t{b}\t{k}", range(9))
    + lines("{a}\t\t{b}\t{k}", (9, 10, 11)),
    "spaces under a title": "Results\n\na b kind\n" + BODY.replace(",", " "),
    "spaces and decimal commas": "a b kind\n" + BODY.replace(",", " ").replace(".", ","),
    "R write.table": '"a" "b" "kind"\n' + lines('"{i}" {a} {b} "{k}"'),
    "R row names": '"a","b","kind"\n' + lines('"{i}",{a},{b},"{k}"'),
    "R write.csv": '"","a","b","kind"\n' + lines('"{i}",{a},{b},"{k}"'),
    "pandas, joined": pd.concat([FRAME[:10], FRAME[10:].reset_index(drop=True)]).to_csv(),
    "NumPy": "# " + HEAD + BODY,
    "comments": "# Made by x, y, z\n# on Monday\n" + HEAD + BODY + "# end of data\n",
    "ARFF": "% note\n@RELATION r\n@attribute a real\n@attribute 'b' numeric\n"
    "@attribute kind {no,yes}\n\n@data\n" + lines("{a}, {b},'{k}'"),
    "Orange": "a\tb\tkind\tnote\nc\tc\td\tc\n\t\tclass\tmeta\n" + lines("{a}\t{b}\t{k}\t{a}"),
    "Orange in words": "a\tb\tkind\ncontinuous\tcontinuous\tdiscrete\n\t\t\n" + TABS,
    "units": HEAD + "mm,1/min,\n" + BODY,
    "Qualtrics": HEAD + "How long?,How many?,Which?\nQID1,QID2,QID3\n" + BODY,
    "two tables": "North,,\n"
    + HEAD
    + lines("{a},{b},{k}", range(5))
    + "\nSouth,,\n"
    + HEAD
    + lines("{a},{b},{k}", range(5, 12)),
    "footnotes": HEAD + BODY + "\nSource: the lab, 2020\n* measured twice,,\n",
    "a footnote with no gap": HEAD + BODY + "Values are in mm\n",
    "rules": "```\n" + HEAD + BODY + "```\n",
    "summaries": HEAD + BODY + "Mean,15.6,\nSD,11.9,\n",
    "times like LIBSVM": "n\tat\ta\tb\tkind\n" + lines("{i}\t8:{i:02}\t{a}\t{b}\t{k}"),
    "stray quotes": "a\tb\tnote\tkind\n"
    + lines('{a}\t{b}\t"x{i}\t{k}', range(1))
    + lines("{a}\t{b}\tx{i}\t{k}", range(1, 11))
    + lines('{a}\t{b}\t5"\t{k}', [11]),
}


@pytest.fixture
def read(tmp_path):
    def examples(data, name="t.txt", target="kind", like=None, **options):
        if data is not None:
            (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        table = read_table(tmp_path / name, [target], ReadOptions(**options))
        return held_out_examples(table, like) if like else training_examples(table, Roles(target))

    return examples


def assert_clean(examples, labels=("no", "yes")):
    assert_array_equal(examples.X, np.c_[A, B])
    assert [examples.labels[code] for code in examples.y] == list(labels) * 6


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_text_gives_the_clean_cases(read, form):
    examples = read(FORMS[form])
    assert_clean(examples)
    assert examples.schema.names == ["a", "b"]


@pytest.mark.parametrize(("name", "packer"), [("t.csv.bz2", bz2), ("t.csv.xz", lzma)])
def test_compressed_files_are_unpacked(read, name, packer):
    assert_clean(read(packer.compress((HEAD + BODY).encode()), name))


def test_a_missing_header_is_noticed_and_columns_can_go_by_number(read):
    for target in ("no", "3"):
        with pytest.raises(ValueError, match=r"no header.*--no-header"):
            read(BODY, target=target)
    assert_clean(read("|a comment\n" + BODY, target="3", header=False))
    assert_clean(read("0,1,2\n" + BODY, target="2"))
    assert_clean(read("400,402,kind\n" + BODY))
    assert len(read("7,9,2,kind\n" + lines("{a},{b},{a},{k}"))) == 12
    assert len(read("1,2,3\n4,5,6\n" * 3, target="3", header=False)) == 6
    assert_clean(read("2019,2020,no\n" + BODY, target="no", header=True))


@pytest.mark.parametrize("order", [["kind", "a", "b"], ["a", "b", "kind"]])
def test_cases_in_columns_need_transposing(read, order):
    text = FRAME[order].T.add_prefix("s").to_csv()
    assert_clean(read(text, transpose=True))
    assert_clean(read("A title\n" + text.removeprefix(","), transpose=True))
    for form in (text, text.partition("\n")[2]):
        with pytest.raises(ValueError, match="--transpose"):
            read(form)


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [("cp1251", ("нет", "да")), ("cp1253", ("όχι", "ναι")), ("gbk", ("健康", "患病"))],
)
def test_another_alphabet_asks_for_its_encoding(read, encoding, labels):
    data = (HEAD + BODY.replace("no", labels[0]).replace("yes", labels[1])).encode(encoding)
    with pytest.raises(ValueError, match="--encoding"):
        read(data)
    assert_clean(read(data, encoding=encoding), labels)


def test_stray_quotes_that_would_swallow_rows_are_named(read):
    text = "a,note,kind\n" + lines("{a},x,{k}").replace("1.75,x", '1.75,"x').replace(
        "0.25,x", '0.25,5"'
    )
    with pytest.raises(ValueError, match="lines 4 to 6"):
        read(text)
    assert len(read("a,note,kind\n" + lines('{a},"1 High St, Flat 2\nLeeds, UK",{k}'))) == 12


def test_repeated_names_are_numbered_unless_they_are_the_target(read):
    assert read("a,a,kind\n" + BODY).schema.names == ["a", "a (2)"]
    with pytest.raises(ValueError, match="2 columns named 'kind'"):
        read("a,kind,kind\n" + BODY)


def test_a_kernel_matrix_is_no_table_of_features(read):
    with pytest.raises(ValueError, match="precomputed kernel"):
        read("1 0:1 1:4 2:1 3:0\n-1 0:2 1:1 2:5 3:2\n1 0:3 1:0 2:2 3:6\n", "k.svm", "label")


@pytest.mark.parametrize("name", [None, "__null_dask_index__", "visit"])
def test_a_stored_index_is_no_feature(read, name):
    assert_clean(read(FRAME.set_axis(pd.Index(B, name=name) // 2).to_parquet(), "t.parquet"))


def workbook(path, rows, formats=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for column, style in dict(formats).items():
        for cell in book.active[column]:
            cell.number_format = style
    book.save(path)
    return book


def test_a_cell_shown_as_a_percentage_is_that_percentage(read, tmp_path):
    rows = [[None, *FRAME], *([None, a, b / 100, kind] for a, b, kind in FRAME.values)]
    workbook(tmp_path / "t.xlsx", rows, {"B": '0.00"%"', "C": "0.0%"})
    written = read(HEAD + lines("{a},{b}%,{k}"))
    assert_clean(read(None, "t.xlsx", like=written))
    assert_clean(read(HEAD + lines("{a},{b}%,{k}"), like=read(None, "t.xlsx")))
    fractions = FRAME.assign(b=FRAME.b / 100).to_csv(index=False)
    assert_allclose(read(None, "t.xlsx", like=read(fractions)).X[:, 1], FRAME.b / 100)
    with pytest.raises(ValueError, match="may hold fractions"):
        read(fractions, like=written)


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_typed_number_is_never_parsed_again(read, tmp_path, decimal):
    rows = [list(FRAME), [1.231, "0,5", "no"], [2.231, 1.125, "yes"], ["3,25", "1.000,5", "no"]]
    workbook(tmp_path / "t.xlsx", rows)
    X = read(None, "t.xlsx", decimal=decimal).X
    assert_array_equal(X, [[1.231, 0.5], [2.231, 1.125], [3.25, 1000.5]])


def test_a_hidden_sheet_is_read_only_by_name(read, tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
        FRAME[:4].to_excel(writer, sheet_name="Old", index=False)
        FRAME.to_excel(writer, sheet_name="New", index=False)
        writer.book.active, writer.book["Old"].sheet_state = 1, "hidden"
    assert_clean(read(None, "t.xlsx"))
    assert len(read(None, "t.xlsx", sheet="old")) == 4


def test_opendocument_and_text_that_is_named_xls(read, tmp_path):
    def row(cells):
        kinds = (
            f'"string" office:string-value="{cell}"'
            if isinstance(cell, str)
            else f'"float" office:value="{cell}"'
            for cell in cells
        )
        inner = "".join(f"<table:table-cell office:value-type={kind}/>" for kind in kinds)
        return f"<table:table-row>{inner}</table:table-row>"

    rows = "".join(map(row, [list(FRAME), *FRAME.values]))
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("content.xml", f'<table:table table:name="S">{rows}</table:table>')
    assert_clean(read(None, "t.ods"))
    assert_clean(read("a\tb\tkind\n" + TABS, "t.xls"))


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels_name_categories_but_leave_amounts_alone(read, tmp_path, suffix):
    frame = FRAME.assign(b=[999, *B[1:]], kind=[1, 2] * 6, ward=[1, 2, 3] * 4)
    labels = {
        "b": {1: "least", 999: "Unknown"},
        "kind": {1: "no", 2: "yes"},
        "ward": {1: "1", 2: "2", 3: "3 or more"},
    }
    write = getattr(pyreadstat, f"write_{suffix}")
    write(frame, tmp_path / f"t.{suffix}", variable_value_labels=labels)
    examples = read(None, f"t.{suffix}")
    assert examples.labels == ["no", "yes"]
    assert examples.schema.texts[0].categories == ["1", "2", "3 or more"]
    assert_array_equal(examples.X[:, 1], [np.nan, *B[1:]])
    # A model of the same data, exported as codes, reads the codes behind the labels.
    by_codes = read(None, f"t.{suffix}", like=read(frame.to_csv(index=False)))
    assert by_codes.X[:, 2].tolist() == [1, 2, 3] * 4 and by_codes.y.tolist() == [0, 1] * 6


def test_values_declared_missing_are_missing_and_sas_is_read(read, tmp_path):
    pyreadstat.write_sav(FRAME, tmp_path / "t.sav", missing_ranges={"b": [{"lo": 30, "hi": 99}]})
    assert np.isnan(read(None, "t.sav").X[:, 1]).tolist() == [b >= 30 for b in B]
    pyreadstat.write_xport(FRAME, tmp_path / "t.xpt")
    assert_clean(read(None, "t.xpt"))


@pytest.mark.parametrize("name", ["t.sav", "t.dta", "t.xpt", "t.ods", "t.zip", "t.csv.xz"])
def test_a_misnamed_file_is_refused_by_name(read, name):
    with pytest.raises(ValueError, match=name):
        read(HEAD + BODY, name)
