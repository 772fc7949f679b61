"""The paper's four data sets and one for regression, from the UCI Machine Learning Repository."""

from pathlib import Path
from typing import Any

from pqsvm.runtime.docstrings import documented

__all__ = [
    "load",
    "load_concrete",
    "load_ecoli",
    "load_glass",
    "load_iris",
    "load_thyroid",
    "path",
]

CREDITS = {
    "glass": "B. German (1987), Glass Identification, doi:10.24432/C5WW2P",
    "iris": "E. Anderson (1935) and R. A. Fisher (1936), Iris, doi:10.24432/C56C76",
    "thyroid": "D. Coomans et al. (1983), donated by S. Aeberhard; the new-thyroid table of "
    "R. Quinlan (1986), Thyroid Disease, doi:10.24432/C5D010",
    "ecoli": "K. Nakai (1996), Ecoli, doi:10.24432/C5388M; donated by P. Horton",
    "concrete": "I-C. Yeh (1998), Concrete Compressive Strength",
}
# The sets of the paper's experiment, in the order of its table.
NAMES = ("glass", "iris", "thyroid", "ecoli")
TARGET = "class"
# Every shipped set, with the column to predict.
TARGETS = dict.fromkeys(NAMES, TARGET) | {"concrete": "strength (MPa)"}

_GLOSSARY = """
name : {"glass", "iris", "thyroid", "ecoli", "concrete"}
    The set.
return_X_y : bool
    Return only the features and the target.
as_frame : bool
    Return them as a pandas DataFrame and Series.
"""


@documented(_GLOSSARY)
def path(name: str) -> Path:
    """Return the CSV file of a shipped set. Its last column is the one to predict.

    Returns
    -------
    pathlib.Path
        The file, inside the installed package.
    """
    if name not in TARGETS:
        raise ValueError(f"There is no data set {name!r}; choose from {', '.join(TARGETS)}.")
    return Path(__file__).with_name(f"{name}.csv")


@documented(_GLOSSARY)
def load(name: str, *, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Load a shipped set by its name, as scikit-learn's loaders do.

    Returns
    -------
    Bunch or tuple
        `data`, `target`, `feature_names`, `target_names`, `frame` and the credit as `DESCR`; or
        `(data, target)`. The labels are those of the original file.
    """
    import numpy as np
    import pandas as pd
    from sklearn.utils import Bunch

    frame = pd.read_csv(path(name))
    features, column = frame.drop(columns=TARGETS[name]).astype(float), frame[TARGETS[name]]
    labels = np.array(column.tolist())
    data, target = (features, column) if as_frame else (features.to_numpy(copy=True), labels)
    if return_X_y:
        return data, target
    return Bunch(
        data=data,
        target=target,
        feature_names=list(features.columns),
        target_names=np.unique(labels) if name in NAMES else [column.name],
        frame=frame if as_frame else None,
        DESCR=f"{CREDITS[name]}. UCI Machine Learning Repository, CC BY 4.0.",
    )


@documented(_GLOSSARY)
def load_glass(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Load six types of glass: 214 rows of refractive index and oxide content.

    Returns
    -------
    Bunch or tuple
        As from `pqsvm.datasets.load`.
    """
    return load("glass", return_X_y=return_X_y, as_frame=as_frame)


@documented(_GLOSSARY)
def load_iris(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Load three iris species: 150 rows of flower measurements, in the UCI variant.

    Returns
    -------
    Bunch or tuple
        As from `pqsvm.datasets.load`.
    """
    return load("iris", return_X_y=return_X_y, as_frame=as_frame)


@documented(_GLOSSARY)
def load_thyroid(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Load normal (1), overactive (2) and underactive (3) thyroids: 215 rows of five lab tests.

    Returns
    -------
    Bunch or tuple
        As from `pqsvm.datasets.load`.
    """
    return load("thyroid", return_X_y=return_X_y, as_frame=as_frame)


@documented(_GLOSSARY)
def load_ecoli(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Load eight places of a protein in the E. coli cell: 336 rows of seven scores.

    Returns
    -------
    Bunch or tuple
        As from `pqsvm.datasets.load`.
    """
    return load("ecoli", return_X_y=return_X_y, as_frame=as_frame)


@documented(_GLOSSARY)
def load_concrete(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Load the strength of concrete in MPa, for regression: 1,030 rows of mix and age.

    Returns
    -------
    Bunch or tuple
        As from `pqsvm.datasets.load`.
    """
    return load("concrete", return_X_y=return_X_y, as_frame=as_frame)
