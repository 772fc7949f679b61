import numpy as np
import pytest
import sklearn.datasets

from pqsvm import datasets


@pytest.mark.parametrize(
    ("name", "shape", "n_classes"),
    [
        ("glass", (214, 9), 6),
        ("iris", (150, 4), 3),
        ("thyroid", (215, 5), 3),
        ("ecoli", (336, 7), 8),
    ],
)
def test_sets_have_their_published_sizes_and_a_credit(name, shape, n_classes):
    data = getattr(datasets, f"load_{name}")()
    assert (data.data.shape, len(data.target_names)) == (shape, n_classes)
    assert "CC BY 4.0" in data.DESCR


def test_iris_differs_from_fishers_in_rows_35_and_38_only():
    X, _ = datasets.load_iris(return_X_y=True, as_frame=True)
    differs = (X.to_numpy() != sklearn.datasets.load_iris().data).any(axis=1)
    assert (np.flatnonzero(differs) + 1).tolist() == [35, 38]


def test_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match="glass, iris"):
        datasets.load("wine")


def test_concrete_is_a_sample_but_none_of_the_papers_sets():
    X, y = datasets.load_concrete(return_X_y=True)
    assert (X.shape, y[0], y.min(), y.max()) == ((1030, 8), 79.99, 2.33, 82.6)
    assert "concrete" not in datasets.NAMES
