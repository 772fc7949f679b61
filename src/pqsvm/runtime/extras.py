"""Importing what an optional extra provides."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import `module`, or say in one line how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f'This needs {module.partition(".")[0]}: run pip install ".[{extra}]" '
            "in your clone of pqsvm."
        ) from error
