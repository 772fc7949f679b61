"""The benchmark sets: files in a folder, and a few synthetic ones."""

import itertools
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler

TWO_CLASS = ("spambase", "magic", "adult", "skin")
MULTICLASS = ("satimage", "letter", "shuttle", "fashion20k")
REGRESSION = ("airfoil", "communities", "wine_white", "power_plant", "protein")
GENERATED = ("smooth", "duplicates", "heavy-tails", "one-hot", "imbalanced", "100-classes", "wide")
TEST_ROWS = 5000


class Sample(NamedTuple):
    """`rows=None` is the whole set. Accuracy is then on training rows, and else on other rows."""

    name: str
    rows: int | None = None
    scaled: bool = True
    binary: bool = False  # the commonest class against the rest

    def __str__(self):
        size = "all" if self.rows is None else f"{self.rows:,}"
        return f"{self.name} {size}{'' if self.scaled else ' raw'}"


def _text(folder, copies):
    X, y = load_svmlight_file(path_of(folder, "imdb"))
    if copies > 1:
        # Each new document is half of the words of two real ones that share a label.
        generator, parts = np.random.default_rng(0), []
        for _ in range(copies):
            partner = np.empty(len(y), int)
            for label in (-1, 1):
                partner[y == label] = generator.permutation(np.flatnonzero(y == label))
            part = X + X[partner]
            part.data = generator.binomial(part.data.astype(int), 0.5).astype(float)
            part.eliminate_zeros()
            parts.append(part)
        X, y = sparse.vstack(parts, format="csr"), np.tile(y, copies)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, y


def _synthetic(name, n, generator):
    if name.startswith("wide"):
        X = generator.standard_normal((200, int(name[4:])))
        return X, (X[:, :20].sum(axis=1) > 0).astype(int)
    X = generator.standard_normal((n, 20))
    signal = np.sin(X[:, 0] * 2) + X[:, 1] * X[:, 2] + X[:, 3] + 0.5 * generator.standard_normal(n)
    y = (signal > 0).astype(int)
    if name == "duplicates":
        picks = generator.integers(0, (n - TEST_ROWS) // 10, n)
        X, y = X[picks], y[picks] ^ (generator.random(n) < 0.05)
    elif name == "heavy-tails":
        X = X / np.sqrt(generator.chisquare(2, X.shape) / 2)
    elif name == "one-hot":
        X = np.eye(6)[np.digitize(X, [-1, -0.4, 0, 0.4, 1])].reshape(n, -1)
    elif name == "imbalanced":
        trained = signal[: n - TEST_ROWS]
        y = (signal >= np.sort(trained)[-max(4, len(trained) // 1000)]).astype(int)
    elif name == "100-classes":
        y = np.arange(n) % 100
        X += generator.standard_normal((100, 20))[y]
    return X, y


def path_of(folder, name):
    """The regression sets are in a folder `regression` beside the others."""
    if name in REGRESSION:
        return Path(folder).parent / "regression" / f"{name}.npz"
    return Path(folder) / ("imdb.svm.gz" if name.startswith("imdb") else f"{name}.npz")


def is_at_hand(folder, name):
    return name.startswith(GENERATED) or path_of(folder, name).exists()


@lru_cache(maxsize=1)
def load(folder, sample):
    """Return X and y to train on, and X and y to test on. Scaling covers a numeric y too."""
    generator = np.random.default_rng(0)
    if sample.name.startswith("imdb"):
        X, y = _text(folder, 10 if sample.name.endswith("x10") else 1)
        X = TfidfTransformer().fit_transform(X) if sample.scaled else X
        return X, y, X[:TEST_ROWS], y[:TEST_ROWS]
    if sample.name.startswith(GENERATED):
        X, y = _synthetic(sample.name, (sample.rows or 0) + TEST_ROWS, generator)
    else:
        with np.load(path_of(folder, sample.name)) as file:
            X, y = file["X"], file["y"].astype(float if sample.name in REGRESSION else int)
        order = generator.permutation(len(y))
        X, y = X[order], y[order]
    if sample.binary:
        y = (y == np.bincount(y).argmax()).astype(int)
    n = min(sample.rows or len(y), len(y))
    train, test = slice(n), slice(n, n + TEST_ROWS) if n < len(y) else slice(TEST_ROWS)
    X_train, X_test = X[train].astype(np.float64), X[test].astype(np.float64)
    if sample.scaled:
        scaler = StandardScaler().fit(X_train)
        X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)
        if sample.name in REGRESSION:
            y = (y - y[train].mean()) / y[train].std()
    return X_train, y[train], X_test, y[test]


class Sets(NamedTuple):
    """What a suite draws its data from: a folder, and a limit on the rows of any one sample."""

    folder: str
    most_rows: float = np.inf

    def load(self, sample):
        return load(self.folder, sample)

    def samples(self, names, sizes, scalings=(True,), **fields):
        """Each set that is at hand, at each size. A size of None is the whole set."""
        for name in names:
            if not is_at_hand(self.folder, name):
                print(f"Skipping {name}: there is no {path_of(self.folder, name)}.")
                continue
            whole = self._length(name)
            counts = sorted({min(size or whole, whole, self.most_rows) for size in sizes})
            for count, scaled in itertools.product(counts, scalings):
                yield Sample(name, None if count == whole else int(count), scaled, **fields)

    def _length(self, name):
        if name.startswith(("imdb", "wide")):
            return 0  # these are never cut
        if name.startswith(GENERATED):
            return np.inf
        with np.load(path_of(self.folder, name)) as file:
            return len(file["y"])
