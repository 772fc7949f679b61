"""Support vector machines with an ℓp norm for each class."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pqsvm.errors import InputError, NotSeparableError
    from pqsvm.storage.model_file import load, save
    from pqsvm.svm import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM, l1_min_c

__version__ = "0.2.0"
__all__ = [
    "SVC",
    "SVR",
    "InputError",
    "LinearSVC",
    "LinearSVR",
    "NotSeparableError",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "l1_min_c",
    "load",
    "save",
]

_HOMES = dict.fromkeys(__all__, "pqsvm.svm") | {
    "InputError": "pqsvm.errors",
    "NotSeparableError": "pqsvm.errors",
    "load": "pqsvm.storage.model_file",
    "save": "pqsvm.storage.model_file",
}
_SUBMODULES = ("datasets", "metrics", "model_selection", "onnx", "plot", "svm")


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
