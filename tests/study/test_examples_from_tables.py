import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pqsvm.study.examples import held_out_examples
from pqsvm.tables.table import table_from_frame

N = 60
BASE = {"x": np.random.default_rng(0).normal(size=N), "y": ["a"] * 30 + ["b"] * 30}


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("n", np.arange(N), "row id"),
        ("sample", np.arange(N) + np.arange(N) // 9, "row id"),
        ("PatientID", np.arange(N) ** 2, "row id"),
        ("code", [f"r{i}" for i in range(N)], "row id"),
        ("ticket", [f"{'PC ' * (i % 4 == 0)}{i**3}" for i in range(N)], "code"),
        ("message", [f"call me at {i % 50} today" for i in range(N)], "free text"),
        ("at", [f"{8 + i % 9}:{i:02}" for i in range(N)], "times"),
        ("Unnamed: 0", np.arange(N) % 25, "row id"),
        ("site", ["Oslo"] * N, "constant"),
        ("blank", [""] * N, "empty"),
        ("seen", [f"{1 + i % 9}/1/2024" for i in range(N)], "dates"),
        ("visit date", 45000 + np.arange(N) % 7, "dates"),
        ("mouse", [f"m{i // 3}" for i in range(N)], "subject id"),
        ("patient", np.arange(N) % 15, "subject id"),
    ],
)
def test_columns_that_would_mislead_are_left_out_with_the_reason(examples_of, name, values, reason):
    examples = examples_of(BASE | {name: values})
    assert examples.schema.names == ["x"]
    assert f"Columns left out: {name} ({reason})." in examples.notes
    if reason not in ("constant", "empty"):
        assert examples_of(BASE | {name: values}, use=[name]).schema.names == ["x", name]
    assert (examples.groups is not None) == (reason == "subject id")


def test_measurements_ticks_and_units_are_kept(examples_of):
    examples = examples_of(
        BASE
        | {
            "income": np.arange(N) ** 2,
            "share": [f"{i % 7}.5%" for i in range(N)],
            "smoker": ["x", ""] * 30,
            "town": [f"t{i % 15}" for i in range(N)],
        }
    )
    assert examples.schema.names == ["x", "income", "share", "smoker", "town"]
    assert_allclose(examples.X[:, 2], np.arange(N) % 7 + 0.5)


def test_a_stray_word_stops_the_run_unless_the_column_is_categorical(examples_of):
    columns = BASE | {"doors": ["2", "4", "more"] * 20}
    with pytest.raises(ValueError, match=r"row 3, column 'doors': 'more'.*--categorical"):
        examples_of(columns)
    assert examples_of(columns, categorical=["doors"]).schema.texts[0].categories == [
        "2",
        "4",
        "more",
    ]


@pytest.mark.parametrize(
    ("typed", "labels"),
    [
        (["Cat", "Cat", "cat.", "dog", "dog", "NA"], ["Cat", "dog"]),
        (["010", "2", "2", "2.0", "+1", "+1"], ["+1", "2", "010"]),
        (["AA", "Aa", "aa"] * 2, ["AA", "Aa", "aa"]),
        (["None", "mild", "severe"] * 2, ["mild", "None", "severe"]),
        (["abnormal", "normal"] * 3, ["normal", "abnormal"]),
        (["flu", "well", "well"] * 2, ["well", "flu"]),
        (["1", "1", "0"] * 2, ["0", "1"]),
    ],
)
def test_labels_keep_their_spelling_and_the_positive_one_is_last(examples_of, typed, labels):
    assert examples_of(BASE | {"y": typed * 10}).labels == labels


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (["a"] * N, "only the label"),
        ([f"r{i}" for i in range(N)], "too many"),
    ],
)
def test_a_target_without_classes_is_refused(examples_of, target, message):
    with pytest.raises(ValueError, match=message):
        examples_of(BASE | {"y": target})


def test_group_columns_are_never_features_and_a_group_has_one_truth(examples_of):
    columns = BASE | {"g": np.arange(N) // 2, "t": ["b", ""] * 30}
    examples = examples_of(columns, group="g", group_truth="t")
    assert examples.schema.names == ["x"]
    assert (examples.group_truth == examples.labels.index("b")).all()
    with pytest.raises(ValueError, match="row 2, column 't': 30 rows name no group"):
        examples_of(columns, group="t")
    with pytest.raises(ValueError, match="same group"):
        examples_of(columns | {"t": ["a", "b"] * 30}, group="g", group_truth="t")


@pytest.mark.parametrize(
    ("target", "task", "regression"),
    [
        (BASE["x"], None, True),
        ([f"{i}%" for i in range(N)], None, True),
        (np.arange(N) % 12 + 40, None, True),
        (np.arange(N) % 12, None, False),
        (np.arange(N) % 7 + 3, None, False),
        (np.arange(N) % 7 + 3, "regress", True),
        (np.arange(N) % 12 + 40, "classify", False),
    ],
)
def test_many_numbers_mean_regression_unless_they_number_classes(
    examples_of, target, task, regression
):
    examples = examples_of(BASE | {"y": target}, task=task)
    assert examples.is_regression == regression
    assert any("--task" in note for note in examples.notes) == (task is None)


def test_amounts_keep_their_values_and_lines_in_training_and_in_a_test(examples_of):
    columns = BASE | {"y": [np.nan, *np.arange(1, N) / 4]}
    training = examples_of(columns)
    test = held_out_examples(table_from_frame(pd.DataFrame(columns)), training)
    for examples in (training, test):
        some = examples.take(np.array([0, 5]))
        assert (some.y.tolist(), some.lines.tolist()) == ([0.25, 1.5], [2, 7])
        assert (some.labels, some.positive) == ([], None)


def test_a_bound_is_its_value_but_bands_are_categories(examples_of):
    columns = BASE | {
        "level": ["<0.05", "<0.05", "< 0.05", "1.5", "2", "≥100", "7", "3+", "8", "9"] * 6,
        "band": ["<30", "30-40", ">40"] * 20,
    }
    training = examples_of(columns)
    assert [column.name for column in training.schema.texts] == ["band"]
    for examples in (
        training,
        held_out_examples(table_from_frame(pd.DataFrame(columns)), training),
    ):
        assert examples.X[:8, 1].tolist() == [0.05, 0.05, 0.05, 1.5, 2, 100, 7, 3]
        assert any("took the bound as the value in 30 rows" in note for note in examples.notes)


def test_numbers_among_more_words_are_pointed_out(examples_of):
    notes = examples_of(BASE | {"lead": ["ND" if i % 3 else i for i in range(N)]}).notes
    assert any("'ND'" in note and "--missing" in note for note in notes)


def test_a_number_that_may_mean_missing_is_pointed_out(examples_of):
    notes = examples_of(BASE | {"pulse": [-999, *np.arange(1, N) % 7 + 60.5]}).notes
    assert any("--missing=-999" in note for note in notes)
