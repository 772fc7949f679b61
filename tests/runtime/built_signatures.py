"""A pytest plugin: fail any test whose use of the public API needs code that the build lacks.

`make test` loads it, and names in `--built` the list that `python -m pqsvm.precompile` prints.
"""

import traceback
from pathlib import Path

import pytest

from pqsvm.runtime.compiled import Entry

PUBLIC = ("pqsvm.estimators.", "pqsvm.model_selection.", "pqsvm.cli.")


def pytest_addoption(parser):
    parser.addoption("--built", type=Path, help="the list of the build's files of code")


@pytest.fixture(scope="session")
def unbuilt(request):
    """The signatures that have been used but not built. Each is seen on its first use."""
    built = {Path(line).name for line in request.config.getoption("built").read_text().splitlines()}
    found, compile_signature = [], Entry.compile

    def compile_and_check(entry, signature):
        is_ours = entry.__module__.startswith("pqsvm.")
        if is_ours and entry.file_name(signature) not in built and is_called_through_public_api():
            found.append(f"{entry.__module__}.{entry.__name__}{signature}")
        return compile_signature(entry, signature)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Entry, "compile", compile_and_check)
        yield found


def is_called_through_public_api():
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None)]
    # Our own threads do not show their caller. Numba's type inference calls with other types.
    is_public = any(name.startswith(PUBLIC) for name in modules) or "_pytest.main" not in modules
    return is_public and "numba.core.typeinfer" not in modules


@pytest.fixture(autouse=True)
def nothing_unbuilt(unbuilt):
    yield
    found, unbuilt[:] = unbuilt[:], []
    assert found == [], "Pass the usual types, or add a job to pqsvm/precompile/workloads.py."
