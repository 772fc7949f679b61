"""Draw how the norms move the boundary: python examples/boundary.py [FILE.png]"""

import sys

import numpy as np
from matplotlib.figure import Figure

import pqsvm


def main(path: str = "boundary.png") -> None:
    random = np.random.default_rng(3)
    X = np.vstack([random.normal(centre, 0.55, (25, 2)) for centre in ((-1.6, -1.3), (1.6, 1.3))])
    y = np.repeat(["negative", "positive"], 25)

    figure = Figure(figsize=(12, 4), layout="constrained")
    norms = [(2, 2), (2, np.inf), (1, 2)]
    for ax, (p, q) in zip(figure.subplots(1, 3), norms, strict=True):
        model = pqsvm.SVC(kernel="linear", p=p, q=q, C=np.inf).fit(X, y)
        pqsvm.plot.boundary(model, X, y, ax=ax)
        ax.set(title=f"p = {p}, q = {q}".replace("inf", "∞"), xticks=[], yticks=[])
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
