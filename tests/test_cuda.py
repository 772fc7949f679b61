"""`device="cuda"`. A test runs on a NumPy stand-in for CuPy, and again on any GPU."""

import pickle
import subprocess
import sys

import numpy as np
import numpy_cupy
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone

import pqsvm
from pqsvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from pqsvm.kernels import cuda
from pqsvm.kernels.basis import Weights
from pqsvm.kernels.formulas import KINDS, Formula
from pqsvm.model_selection import GridSearchCV
from pqsvm.runtime import gpu as runtime
from pqsvm.runtime.threads import Workers


@pytest.fixture
def install(monkeypatch):
    """A function that replaces modules, and has pqsvm look for the GPU afresh."""

    def replace(modules):
        for name, module in modules.items():
            monkeypatch.setitem(sys.modules, name, module)
        runtime.gpu.cache_clear()
        cuda._program.cache_clear()

    yield replace
    replace({})


@pytest.fixture(params=["stand-in", "gpu"])
def launches(request, install, monkeypatch):
    """The names of the loops that the card has run."""
    install(numpy_cupy.modules() if request.param == "stand-in" else {})
    try:
        runtime.gpu()
    except (ImportError, RuntimeError):
        assert request.param == "gpu"
        pytest.skip("There is no GPU.")
    names, launch = [], cuda._launch
    monkeypatch.setattr(cuda, "_launch", lambda *all: (names.append(all[0]), launch(*all)))
    return names


@pytest.fixture
def eager(launches, monkeypatch):
    """The card takes every job, however small."""
    monkeypatch.setattr(cuda, "LEAST_WORDS", 1)
    return launches


def kernel_matrix(name, A, B, gamma, coef0=0.5, degree=3):
    A, B = (np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64) for X in (A, B))
    if name in ("rbf", "laplacian"):
        return np.exp(-gamma * cdist(A, B, "sqeuclidean" if name == "rbf" else "cityblock"))
    return (
        (gamma * A @ B.T + coef0) ** degree if name == "poly" else np.tanh(gamma * A @ B.T + coef0)
    )


def table(form, n, n_classes=2, seed=0):
    random = np.random.default_rng(seed)
    d, density = {"sparse": (37, 0.4), "thin": (700, 0.012)}.get(form, (37, 1.0))
    X = random.normal(size=(n, d)) * (random.random((n, d)) < density)
    signal = X[:, ::2].sum(axis=1) + 0.5 * random.normal(size=n)
    y = signal.argsort().argsort() * n_classes // n
    if density < 1:
        return sparse.csr_array(X), y
    return X.astype(np.float32 if form == "single" else np.float64), y


@pytest.mark.parametrize("has_room", [True, False])
@pytest.mark.parametrize("form", ["double", "single", "sparse", "thin"])
@pytest.mark.parametrize("name", KINDS)
def test_blocks_and_sums_in_many_pieces_follow_the_definition(
    launches, monkeypatch, name, form, has_room
):
    X, other = table(form, 300)[0], table(form, 210, seed=1)[0]
    monkeypatch.setattr(cuda, "TILE_VALUES", 9000)
    monkeypatch.setattr(cuda, "POINT_VALUES", 150 * X.shape[1] if form != "thin" else 2800)
    monkeypatch.setattr(cuda, "RESIDENT_SHARE", 0.5 * has_room)
    monkeypatch.setattr(runtime, "STAGED_BYTES", 2**14)
    monkeypatch.setattr(runtime, "COPIED_BYTES", 2**12)
    random, card = np.random.default_rng(0), cuda.CudaKernel(Formula(KINDS[name], 0.03, 0.5, 3), X)
    rows, sources = random.permutation(210)[:205], random.permutation(300)[:171]
    with Workers(2) as workers:
        for dtype in [np.float64] if form == "thin" else [np.float64, np.float32]:
            block = np.full((205, 180), np.nan, dtype)
            card.fill(rows, sources, block[:, :171], workers)
            wanted, error = (
                kernel_matrix(name, X[rows], X[sources], 0.03),
                200 * np.finfo(dtype).eps,
            )
            assert_allclose(block[:, :171], wanted, rtol=error, atol=error)
            assert np.isnan(block[:, 171:]).all()
        values = kernel_matrix(name, other[rows], X[sources], 0.03)
        for outputs in ([[0], [1], [0]], [[0, 1], [0, 2], [1, 2]]):
            factors, starts = random.normal(size=(len(outputs[0]), 171)), [0, 160, 160, 171]
            wanted = np.zeros((205, 3))
            for own, low, high in zip(outputs, starts, starts[1:], strict=False):
                wanted[:, own] += values[:, low:high] @ factors[:, low:high].T
            weights = Weights(factors, np.array(starts), np.array(outputs), 3)
            assert_allclose(card.sums(other, rows, sources, weights, workers), wanted, atol=1e-11)
    assert ("sparse_measures" in launches) == (form == "thin")
    assert (card._resident is not None) == has_room


@pytest.mark.parametrize("form", ["double", "sparse", "thin"])
def test_offsets_and_far_rows_cost_no_digits(eager, form):
    X, y = table(form, 400)
    X = X + 1e6 if form == "double" else X.toarray()
    X[:20, 0] += 1e8
    X = X if form == "double" else sparse.csr_array(X)
    for rows in (slice(None), slice(20, None)):
        model = SVC(gamma=0.03, device="cuda").fit(X[rows], y[rows])
        values = kernel_matrix("rbf", X, model.support_vectors_, 0.03)
        wanted = (model.dual_coef_ @ values.T)[0] + model.intercept_
        assert_allclose(model.decision_function(X), wanted, atol=1e-7)
    assert eager


@pytest.mark.parametrize(
    ("name", "form", "cache_size"),
    [("rbf", "double", 200), ("rbf", "single", 3), ("poly", "double", 200),
     ("laplacian", "sparse", 200), ("rbf", "thin", 20)],
)  # fmt: skip
def test_a_large_fit_meets_tol_in_float64(eager, name, form, cache_size):
    X, y = table(form, 1700 if form == "thin" else 3300)
    model = SVC(kernel=name, gamma=0.03, coef0=0.5, cache_size=cache_size, device="cuda").fit(X, y)
    assert eager
    beta, signs = np.zeros(len(y)), 2.0 * y - 1
    beta[model.support_] = sparse.csr_array(model.dual_coef_).toarray()[0]
    scores = kernel_matrix(name, X, model.support_vectors_, 0.03) @ beta[model.support_]
    gradient, alpha = signs - scores, signs * beta
    may_rise, may_fall = (np.where(signs == s, alpha < 1, alpha > 0) for s in (1, -1))
    assert gradient[may_rise].max() - gradient[may_fall].min() <= model.tol
    primal = beta @ scores / 2 + np.maximum(0, 1 - signs * (scores + model.intercept_)).sum()
    assert_allclose(model.objective_, primal, rtol=1e-6)
    assert_array_equal(model.predict(X), scores + model.intercept_ > 0)


@pytest.mark.parametrize(
    "model",
    [SVC(probability=True), SVC(multiclass="ovr", kernel="sigmoid", gamma=0.002), SVC(q=2.5),
     NuSVC(), SVR(), NuSVR(kernel="laplacian"), OneClassSVM(), SVC(n_landmarks=50)],
    ids=repr,
)  # fmt: skip
def test_every_estimator_gives_the_model_of_the_cpu(eager, model):
    (X, y), (new, _) = table("double", 600, 4), table("double", 300, seed=1)
    on_cpu = clone(model).set_params(tol=1e-6).fit(X, y)
    assert not eager
    on_gpu = clone(on_cpu).set_params(device="cuda").fit(X, y)
    for method in ("predict", "decision_function", "predict_proba"):
        if hasattr(on_cpu, method):
            eager.clear()
            assert_allclose(getattr(on_gpu, method)(new), getattr(on_cpu, method)(new), atol=1e-4)
            assert eager


def test_a_search_gives_the_scores_of_the_cpu(eager):
    X, y = table("double", 600, 3)
    grid = {"device": ["cpu", "cuda"], "gamma": [0.01, "scale"], "kernel": ["rbf", "poly"]}
    search = GridSearchCV(SVC(tol=1e-6), grid | {"C": [0.5, 5]}, cv=3, refit=False).fit(X, y)
    scores = search.cv_results_["mean_test_score"].reshape(2, 2, 4)
    assert_array_equal(scores[:, 0], scores[:, 1])
    assert eager


def test_only_large_jobs_go_to_the_card(launches):
    X, y = table("double", 8000)
    SVC(device="cuda").fit(X[:500], y[:500]).predict(X[:500])
    assert not launches
    model = SVC(device="cuda").fit(X, y)
    assert launches
    launches.clear()
    model.predict(X[:10])
    assert not launches
    model.predict(X)
    assert launches


@pytest.mark.parametrize("kernel", ["linear", "precomputed", np.inner])
def test_other_kernels_stay_on_the_cpu(eager, kernel):
    X, y = table("double", 100)
    X = X @ X.T if kernel == "precomputed" else X
    scores = [SVC(kernel=kernel, device=d).fit(X, y).decision_function(X) for d in ("cpu", "cuda")]
    assert_array_equal(*scores)
    assert not eager


def test_a_fitted_model_needs_no_gpu(eager, install, tmp_path):
    X, y = table("double", 300, 3)
    model = SVC(device="cuda").fit(X, y)
    scores, pickled = model.decision_function(X), pickle.dumps(model)
    pqsvm.save(model, tmp_path / "model.pqsvm")
    install({"cupy": None})
    for copy in (
        pickle.loads(pickled).set_params(device="cpu"),
        pqsvm.load(tmp_path / "model.pqsvm"),
    ):
        assert_allclose(copy.decision_function(X), scores, atol=1e-11)


def test_an_interrupted_fit_leaves_the_card_usable(eager, monkeypatch):
    X, y = table("double", 3300)
    model = SVC(device="cuda")

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(cuda.CudaKernel, "_values", interrupt)
        model.fit(X, y)
    assert not hasattr(model, "support_")
    assert model.fit(X, y).score(X, y) > 0.9


def test_a_missing_cupy_or_gpu_is_named(install):
    X, y = table("double", 30)
    install({"cupy": None})
    with pytest.raises(ImportError, match=r"cupy.*\[cuda\]"):
        GridSearchCV(SVC(device="cuda"), {"C": [1, 2]}).fit(X, y)

    def no_card(number):
        raise RuntimeError("cudaErrorNoDevice")

    modules = numpy_cupy.modules()
    modules["cupy"].cuda.Device = no_card
    install(modules)
    with pytest.raises(RuntimeError, match=r'cudaErrorNoDevice.*device="cpu"'):
        SVC().fit(X, y).set_params(device="cuda").predict(X)
    with pytest.raises(ValueError, match="'device' parameter"):
        SVC().fit(X, y).set_params(device="gpu").predict(X)


def test_the_default_never_imports_cupy(tmp_path):
    (tmp_path / "cupy.py").write_text("raise SystemExit('CuPy was imported')")
    program = "from pqsvm import SVC; SVC().fit([[0], [1]], [0, 1]).predict([[2]])"
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 0
