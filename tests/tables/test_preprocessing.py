import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, OneHotEncoder, StandardScaler

from pqsvm.tables.preprocessing import Preprocessor


@pytest.mark.parametrize(
    ("scale", "scaler"),
    [("standard", StandardScaler()), ("minmax", MinMaxScaler()), ("none", "passthrough")],
)
def test_dense_features_are_scikit_learns(scale, scaler):
    random = np.random.default_rng(0)
    numbers = np.where(random.random((60, 3)) < 0.2, np.nan, random.normal(5, 3, (60, 3)))
    codes = np.r_[random.integers(-1, 3, (40, 2)), random.integers(-2, 5, (20, 2))]
    X = np.c_[numbers, codes]
    expected = np.c_[
        make_pipeline(SimpleImputer(strategy="median"), scaler)
        .fit(numbers[:40])
        .transform(numbers),
        OneHotEncoder(handle_unknown="ignore").fit(codes[:40]).transform(codes).toarray(),
    ]
    assert_allclose(Preprocessor(2, scale).fit(X[:40]).transform(X), expected, atol=1e-12)


def test_a_column_that_was_constant_or_empty_in_training_has_no_effect():
    prepare = Preprocessor().fit(np.array([[0.1, np.nan]] * 3))
    assert_allclose(prepare.transform(np.array([[7.0, 7.0]])), 0)


@pytest.mark.parametrize(
    ("scale", "scaler"), [("standard", StandardScaler(with_mean=False)), ("minmax", MaxAbsScaler())]
)
def test_sparse_rows_are_scaled_without_centring(scale, scaler):
    X = sparse.random(30, 5, 0.5, "csr", random_state=0)
    scaled = Preprocessor(0, scale).fit_transform(X)
    assert_allclose(scaled.toarray(), scaler.fit_transform(X).toarray())
