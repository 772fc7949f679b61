"""onnxruntime is the witness."""

from contextlib import suppress

import numpy as np
import onnx
import pandas as pd
import pytest
import skl2onnx
from helpers import blobs
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import pqsvm
from pqsvm import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM
from pqsvm.cli import main
from pqsvm.model.codes import DESIGNS
from pqsvm.model_selection import GridSearchCV
from pqsvm.onnx import to_onnx

POINTS = 3 * np.random.default_rng(1).standard_normal((500, 2))


def run(exported, **inputs):
    onnx.checker.check_model(exported)
    return InferenceSession(exported.SerializeToString()).run(None, inputs)


@pytest.mark.parametrize(
    "model",
    [
        *(SVC(multiclass=design) for design in DESIGNS),
        *(SVC(kernel=kernel, coef0=0.5) for kernel in ("linear", "poly", "sigmoid", "laplacian")),
        SVC(decoding="hamming", multiclass="sparse_random"),
        SVC(q=3, n_landmarks=10),
        SVC(p=np.inf, C=1e-6),
        LinearSVC(),
        NuSVC(),
        make_pipeline(StandardScaler(), MinMaxScaler(clip=True), SVC()),
    ],
    ids=str,
)
@pytest.mark.parametrize("k", [2, 5])
def test_labels_and_scores_are_the_same(model, k):
    X, y = blobs(k, 15, 1)
    model.fit(X, np.array(list("abcde"))[y])
    labels, scores = run(to_onnx(model), X=POINTS)
    assert_array_equal(labels, model.predict(POINTS))
    assert_allclose(scores[:, 1] if k == 2 else scores, model.decision_function(POINTS), atol=1e-9)


def test_libsvm_ties_sparse_vectors_and_a_class_without_weight():
    X, y = blobs(5, 15, 1)
    model = SVC(break_ties=False).fit(sparse.csr_array(X), 10 * y, y != 1)
    assert_array_equal(run(to_onnx(model), X=POINTS)[0], model.predict(POINTS))


@pytest.mark.parametrize("last", [SVC(), LinearSVC()], ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_skl2onnx_converts_any_pipeline(last, dtype):
    model, points = make_pipeline(PCA(2), last).fit(*blobs(3, 15, 2)), POINTS.astype(dtype)
    assert_array_equal(run(skl2onnx.to_onnx(model, points), X=points)[0], model.predict(POINTS))


def test_what_cannot_be_exported_is_named():
    X, y = blobs(2, 10, 1)
    for model, given, name in (
        (SVC(kernel="precomputed"), X @ X.T, "precomputed"),
        (make_pipeline(PCA(), SVC()), X, "PCA"),
    ):
        with pytest.raises(ValueError, match=name):
            to_onnx(model.fit(given, y))


def test_the_command_exports_a_table_model_with_its_preprocessing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = blobs(3, 30, 1)
    colours = np.array(["Red", "Green", "Blue", ""])[(y + (X[:, 0] > 1)) % 4]
    frame = pd.DataFrame(
        {"size": X[:, 0], "mass": np.where(X[:, 1] > 1.5, np.nan, X[:, 1]), "colour": colours}
    )
    frame.assign(kind=np.array(["x", "y", "z"])[y]).to_csv("table.csv", index=False)
    for command in (
        "fit table.csv -t kind -o model --kernel rbf --C 1 --gamma 0.3",
        "export model --onnx out",
    ):
        with suppress(SystemExit):
            main(command.split())
    frame.loc[:5, "colour"], frame.loc[6:9, "colour"] = "RED", "unseen"
    inputs = {name: frame[name].to_numpy(object if name == "colour" else float) for name in frame}
    labels, scores = run(onnx.load("out"), **inputs)
    model = pqsvm.load("model")
    assert_array_equal(labels, model.predict(frame))
    assert_allclose(scores, model.decision_function(frame), atol=1e-9)


def converted(model, **options):
    points = POINTS.astype(np.float32)
    return run(skl2onnx.to_onnx(model, points, options=options or None), X=points)


@pytest.mark.parametrize("multiclass", ["ovo", "ovr", "sparse_random"])
@pytest.mark.parametrize(("k", "absent"), [(2, None), (4, None), (4, 1), (3, 0)])
def test_probabilities_are_exported(multiclass, k, absent):
    X, y = blobs(k, 15, 1.5)
    model = SVC(probability=True, multiclass=multiclass)
    model.fit(X, np.array(["a", "bb", "ç", "d"])[y], y != absent)
    expected = model.predict_proba(POINTS)
    assert_allclose(run(to_onnx(model), X=POINTS)[2], expected, atol=1e-9)
    labels, chances, classes = converted(model, zipmap=False, output_class_labels=True)
    assert_array_equal(labels, model.predict(POINTS))
    assert_array_equal(classes, model.classes_)
    assert_allclose(chances, expected, atol=1e-5)
    assert_allclose(pd.DataFrame(converted(model)[1])[model.classes_], expected, atol=1e-5)
    raw = converted(model, zipmap=False, raw_scores=True)[1]
    assert_array_equal(model.classes_[raw.argmax(axis=1)], labels)


def test_soft_voting_averages_our_probabilities():
    members = [("rbf", SVC(probability=True)), ("linear", LinearSVC(probability=True))]
    model = VotingClassifier(members, voting="soft", flatten_transform=False).fit(*blobs(3, 15, 1))
    assert_allclose(converted(model, zipmap=False)[1], model.predict_proba(POINTS), atol=1e-5)


@pytest.mark.parametrize("model", [SVC(), make_pipeline(StandardScaler(), SVC()), SVR()], ids=str)
def test_a_fitted_search_is_its_best_estimator(model):
    search = GridSearchCV(model, {}).fit(*blobs(3, 15, 2))
    for outputs in (run(to_onnx(search), X=POINTS), converted(search)):
        assert_allclose(np.ravel(outputs[0]), search.predict(POINTS), atol=1e-5)


@pytest.mark.parametrize(
    "model", [SVR(), NuSVR(kernel="poly"), LinearSVR(), OneClassSVM()], ids=str
)
def test_regression_and_one_class_are_exported(model):
    model.fit(*blobs(3, 15, 1))
    own, theirs = run(to_onnx(model), X=POINTS), converted(model)
    methods = [model.predict, model.decision_function] if len(own) > 1 else [model.predict]
    for method, exact, rounded in zip(methods, own, theirs, strict=True):
        assert_allclose(exact, method(POINTS), atol=1e-9)
        assert_allclose(rounded[:, 0], method(POINTS), atol=1e-4, rtol=1e-5)
