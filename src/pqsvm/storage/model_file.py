"""The model file: a NumPy .npz archive of plain arrays, one of which is a JSON description."""

import json
import os
import zipfile
from typing import Any, BinaryIO

import numpy as np

import pqsvm
from pqsvm.runtime.outputs import atomic_write
from pqsvm.storage.migration import from_format_1
from pqsvm.storage.model_state import model_from_state, model_to_state
from pqsvm.storage.plain import Arrays
from pqsvm.tables import limits

FORMAT_VERSION = 2


class _Refusal(ValueError):
    """A sound file that this version will not load, as opposed to a damaged one."""


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a file that holds no code.

    Parameters
    ----------
    model : estimator, Pipeline or TableModel
        One of our estimators, a `Pipeline` of `StandardScaler` or `MinMaxScaler` steps that ends
        in one, or a model made by `pqsvm fit`. For a search, give its `best_estimator_`.
    path : str or path
        Where to write. An older file is replaced only once the new one is complete.

    Raises
    ------
    ValueError
        If the model has any other part, such as a kernel function.
    """
    description, arrays = model_to_state(model)
    header = {"format": "pqsvm", "version": FORMAT_VERSION, "written_by": pqsvm.__version__}
    text = json.dumps(header | description).encode()
    entries: dict[str, Any] = {"description": np.frombuffer(text, dtype=np.uint8), **arrays}
    size = sum(array.nbytes for array in entries.values())
    limits.check(size, limits.MODEL_BYTES, "bytes in the model")
    with atomic_write(path) as file:
        np.savez(file, **entries)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by `save` or `pqsvm fit`. Nothing in the file is run as code.

    Parameters
    ----------
    path : str or path
        A model file of this or any earlier format.

    Returns
    -------
    estimator, Pipeline or TableModel
        The fitted model.

    Raises
    ------
    ValueError
        If the file is damaged, is no model, or has a newer format.
    """
    with open(path, "rb") as file:
        try:
            arrays = _read_arrays(file, path)
            description = json.loads(arrays.pop("description").tobytes())
            if description["format"] != "pqsvm" or description["version"] < 1:
                raise ValueError("its format is unknown")
            if description["version"] > FORMAT_VERSION:
                raise _Refusal(
                    f"{path} has model format {description['version']}, which is newer than "
                    f"this pqsvm reads ({FORMAT_VERSION}). Upgrade pqsvm."
                )
            if description["version"] == 1:
                from_format_1(description, arrays)
            return model_from_state(description, arrays)
        except _Refusal as refusal:
            raise ValueError(str(refusal)) from None
        # Damage surfaces as almost any exception of zipfile, NumPy, json or a constructor.
        except Exception as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ValueError(f"{path} is damaged, or not a pqsvm model ({cause}).") from error


def _read_arrays(file: BinaryIO, path: object) -> Arrays:
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > limits.MODEL_BYTES + 2**20:
            raise _Refusal(f"{path} unpacks to more than the limit, {limits.MODEL_BYTES:,} bytes.")
        for entry in archive.infolist():
            with archive.open(entry) as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
                # The checksum is only compared once an entry has been read to its end.
                if member.read(1):
                    raise ValueError(f"{entry.filename} is longer than its array")
            arrays[entry.filename.removesuffix(".npy")] = array
    return arrays
