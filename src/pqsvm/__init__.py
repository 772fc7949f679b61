"""Support vector classification with an ℓp norm for each class."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pqsvm.errors import NotSeparableError
    from pqsvm.estimators.linear_svc import LinearSVC
    from pqsvm.estimators.svc import SVC
    from pqsvm.storage.model_file import load, save

__version__ = "0.1.0"
__all__ = ["SVC", "LinearSVC", "NotSeparableError", "load", "save"]

_HOMES = {
    "SVC": "pqsvm.estimators.svc",
    "LinearSVC": "pqsvm.estimators.linear_svc",
    "NotSeparableError": "pqsvm.errors",
    "load": "pqsvm.storage.model_file",
    "save": "pqsvm.storage.model_file",
}
_SUBMODULES = ("datasets", "metrics", "model_selection", "onnx", "plot")


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `pqsvm --help` does not wait for scikit-learn and Numba.
    if name in _HOMES:
        globals()[name] = getattr(import_module(_HOMES[name]), name)
        return globals()[name]
    if name in _SUBMODULES:
        return import_module(f"pqsvm.{name}")
    raise AttributeError(f"module 'pqsvm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBMODULES, "__version__"])
