import numpy as np
import pandas as pd
import pytest

from pqsvm import datasets
from pqsvm.study import near_copies
from pqsvm.study.examples import (
    Roles,
    held_out_examples,
    training_examples,
    validation_examples,
)
from pqsvm.tables.readers import read_table
from pqsvm.tables.table import table_from_frame

SUBJECT, VISIT = np.repeat(np.arange(30), 6), np.tile(np.arange(1, 7), 30)
NUMBERS = np.random.default_rng(0).choice(np.arange(10**5, 10**6), 30, replace=False)
WORDS = ["".join(chr(97 + int(digit)) for digit in str(number)) for number in NUMBERS]
IDS = {
    "record number": lambda subject, visit: NUMBERS[subject],
    "counted": lambda subject, visit: subject + 1,
    "word": lambda subject, visit: WORDS[subject],
    "suffix": lambda subject, visit: f"M{300 + subject}_{visit}",
    "letter": lambda subject, visit: f"{100 + subject}{chr(96 + visit)}",
    "prefix": lambda subject, visit: f"rep{visit}-{WORDS[subject]}",
    "file": lambda subject, visit: f"scans/site{subject % 3}/P{subject:03}_v{visit}.png",
    "last digits": lambda subject, visit: 100 * (subject + 1) + visit,
    "decimal": lambda subject, visit: subject + visit / 10,
}


def repeats(form=None, noise=0.05, seed=1, typos=4):
    """Six rows for each of thirty subjects, whose labels have nothing to do with the features."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(30, 4))[SUBJECT] + noise * random.normal(size=(180, 4))
    y = random.permutation(30)[SUBJECT] % 2
    y[random.choice(180, typos, replace=False)] ^= 1
    columns = dict(zip("abcd", X.T, strict=True)) | {"y": y}
    return columns | ({"tag": list(map(IDS[form], SUBJECT, VISIT))} if form else {})


def are_the_subjects(groups, subjects=SUBJECT):
    return len(set(zip(groups, subjects, strict=True))) == len(set(groups)) == len(set(subjects))


@pytest.mark.parametrize("form", IDS)
@pytest.mark.parametrize("shuffled", [False, True])
def test_subjects_are_found_under_any_name_despite_mistyped_labels(examples_of, form, shuffled):
    order = np.random.default_rng(0).permutation(180) if shuffled else np.arange(180)
    examples = examples_of(pd.DataFrame(repeats(form, noise=0.3)).iloc[order])
    assert are_the_subjects(examples.groups, SUBJECT[order])
    assert examples.schema.names == list("abcd")
    assert any("near copies" in note and "--use 'tag'" in note for note in examples.notes)


@pytest.mark.parametrize("y", [np.sin(SUBJECT**2) + VISIT / 50, SUBJECT // 15, VISIT % 2])
def test_subjects_are_found_for_amounts_sorted_labels_and_labels_of_visits(examples_of, y):
    assert are_the_subjects(examples_of(repeats("record number") | {"y": y}).groups)


def test_a_trait_of_the_subject_stays_a_feature_and_patients_contain_their_samples(examples_of):
    columns = {"pressure": 100 + SUBJECT * 7 % 23, "slide": [f"s{i // 2}" for i in range(180)]}
    examples = examples_of(columns | repeats("suffix"))
    assert are_the_subjects(examples.groups)
    assert examples.schema.names == ["pressure", *"abcd"]


def test_one_label_each_without_likeness_is_mixed_evidence(examples_of):
    examples = examples_of(repeats("record number", noise=100, typos=0))
    assert examples.groups is None and "tag" in examples.schema.names
    assert examples.possible_groups.name == "tag"
    assert are_the_subjects(examples.take(np.arange(60)).possible_groups.groups, SUBJECT[:60])


@pytest.mark.parametrize("option", ["use", "ignore", "categorical"])
def test_an_option_on_the_id_undoes_the_grouping_but_not_the_doubt(examples_of, option):
    examples = examples_of(repeats("record number"), **{option: ["tag"]})
    assert examples.groups is None and are_the_subjects(examples.possible_groups.groups)
    assert ("tag" in examples.schema.names) == (option != "ignore")


def test_a_group_column_that_parts_subjects_is_obeyed_with_a_warning(examples_of):
    for form, parts in (("suffix", True), ("record number", False)):
        examples = examples_of(repeats(form), group="tag")
        assert len(examples.group_names) == (180 if parts else 30)
        assert any("--group parts them" in note for note in examples.notes) == parts


@pytest.mark.parametrize("noise", [0, 0.05])
def test_repeats_with_no_id_stay_together_unless_groups_are_declined(examples_of, noise):
    columns = repeats(noise=noise) | {"visit": VISIT}
    groups = examples_of(columns).groups
    assert len(set(zip(groups, SUBJECT, strict=True))) == 30 and len(set(groups)) > 20
    declined = examples_of(columns, group="none")
    assert declined.groups is None and declined.possible_groups is None


def test_copies_in_a_very_long_table_get_a_warning(examples_of, monkeypatch):
    monkeypatch.setattr(near_copies, "MOST_ROWS", 100)
    examples = examples_of(repeats())
    assert examples.groups is None and "near copies" in examples.notes[-1]


def test_rows_copied_to_balance_the_classes_raise_a_doubt(examples_of):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(200, 5))).add_prefix("x")
    frame["y"], frame["count"] = np.arange(200) < 40, random.integers(10**6, size=200)
    examples = examples_of(pd.concat([frame, frame[:40], frame[:40]]))
    groups = examples.possible_groups.groups
    assert "count" in examples.schema.names and (groups[:40] == groups[240:]).all()


@pytest.mark.parametrize("seed", range(12))
def test_ordinary_predictors_are_never_taken_for_subjects(examples_of, seed):
    random = np.random.default_rng(seed)
    n = (40, 150, 600)[seed % 3]
    size, town = random.normal(size=n), random.integers(15, size=n)
    risk = size + random.normal(size=15)[town] / 2
    frame = pd.DataFrame(
        {
            "length": np.round(50 + 10 * size),
            "area": np.round(50 + 10 * size) ** 2,
            "width": np.round(20 + 4 * size + random.normal(size=n)),
            "events": random.poisson(np.exp(1 + size)),
            "town": [WORDS[place] for place in town],
            "noise": random.normal(size=n),
            "y": risk if seed % 2 else risk > 0,
        }
    )
    examples = examples_of(frame.sort_values("length") if seed % 4 < 2 else frame)
    assert examples.groups is None and examples.possible_groups is None
    assert len(examples.schema.names) == 6


@pytest.mark.parametrize("name", datasets.TARGETS)
def test_the_samples_have_no_subjects(name):
    examples = training_examples(read_table(datasets.path(name)), Roles(datasets.TARGETS[name]))
    assert examples.groups is None and examples.possible_groups is None


def test_an_id_is_found_amid_many_columns_of_counts(examples_of):
    random = np.random.default_rng(0)
    counts = random.poisson(random.gamma(5, 10, size=(30, 500))[SUBJECT])
    frame = pd.DataFrame(counts).add_prefix("gene").assign(tag=NUMBERS[SUBJECT], y=SUBJECT % 2)
    examples = examples_of(frame)
    assert are_the_subjects(examples.groups) and len(examples.schema.names) == 500


def test_new_tables_are_grouped_too(examples_of):
    training = examples_of(repeats("suffix"))
    table = table_from_frame(pd.DataFrame(repeats("suffix", seed=2)))
    assert held_out_examples(table, training).group_names == training.group_names
    cohort = validation_examples(table, training.schema, training.labels, Roles("y"))
    assert are_the_subjects(cohort.groups)
    assert held_out_examples(table_from_frame(pd.DataFrame(repeats())), training).groups is None
