"""Tune a second norm for balanced accuracy on unbalanced data, beside class weights.

python examples/second_norm.py [REPEATS] prints a Markdown table.
"""

import sys

import numpy as np
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import pqsvm
from pqsvm.metrics import corrected_t_test
from pqsvm.model_selection import GridSearchCV, cross_val_score

RARE_CLASSES = [("ecoli", "imU"), ("ecoli", "pp"), ("glass", 3), ("glass", 5), ("thyroid", 3)]
NORMS = [2, 2.5, 5, np.inf]
# The shift favours the side with the larger exponent. The rare class is positive, so p is its own.
METHODS = {
    "C only": {},
    "C and the rare class's norm": {"svm__p": NORMS, "svm__q": [2]},
    "C and the common class's norm": {"svm__q": NORMS},
    "C, balanced weights": {"svm__class_weight": ["balanced"]},
}


def main(repeats: str = "5") -> None:
    model = Pipeline([("scale", StandardScaler()), ("svm", pqsvm.SVC(kernel="linear"))])
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=int(repeats), random_state=0)
    print("| rare class | rows | " + " | ".join(METHODS) + " |")
    print("| --- " * (len(METHODS) + 2) + "|")
    for name, rare in RARE_CLASSES:
        X, labels = pqsvm.datasets.load(name, return_X_y=True)
        y = labels == rare
        scores = []
        for grid in METHODS.values():
            grid = {"svm__C": [0.01, 0.1, 1, 10, 100], **grid}
            search = GridSearchCV(model, grid, scoring="balanced_accuracy")
            scores.append(cross_val_score(search, X, y, cv=folds, scoring="balanced_accuracy"))
        cells = []
        for own in scores:
            test = corrected_t_test(own, scores[0], n_train=4, n_test=1)
            cells.append(f"{100 * own.mean():.1f}" + "\\*" * (test.pvalue < 0.05))
        print(f"| {name} {rare} | {y.sum()} of {len(y)} | " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main(*sys.argv[1:])
