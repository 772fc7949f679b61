"""What surrounds every command: errors and warnings as single lines, and the compile notice."""

import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer
from numba.core import event

from pqsvm.report.terminal import notify

# Small classes are absent from some inner folds, and a failed setting simply is not chosen.
_EXPECTED_IN_TUNING = (
    "y_pred contains classes not in y_true",
    "A single label was found",
    "Only one class is present",
    "The number of unique classes is greater",
    "One or more of the test scores are non-finite",
    "Scoring failed",
)


class _CompileNotice(event.Listener):
    said = False

    def on_start(self, started: Any) -> None:
        if not self.said:
            self.said = True
            notify("Compiling the solver for this computer. This happens only once.")

    def on_end(self, ended: Any) -> None:
        pass


class _CompileAhead(event.Listener):
    """While this process compiles the linear solver, another puts the kernel one on disk."""

    helper: subprocess.Popen[bytes] | None = None

    def on_start(self, started: Any) -> None:
        if self.helper is None and ".linear." in started.data["dispatcher"].py_func.__module__:
            program = "import pqsvm; X = [[0.0], [1.0]]; pqsvm.SVC().fit(X, [0, 1]).predict(X)"
            command = [sys.executable, "-P", "-c", program]
            self.helper = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )

    def on_end(self, ended: Any) -> None:
        pass


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Halve the first run's wait, for work that needs both solvers."""
    with event.install_listener("numba:compile", _CompileAhead()) as listener:
        try:
            yield
        finally:
            if listener.helper is not None:
                listener.helper.terminate()
                listener.helper.wait()


@contextmanager
def guarded() -> Iterator[None]:
    """Run a command. Bad input ends it with one line and status 1, and Ctrl-C with 130."""
    warned: set[type] = set()

    def warn_once(message: Warning | str, category: type[Warning], *place: Any, **_: Any) -> None:
        if category not in warned:
            warned.add(category)
            notify("Warning: " + str(message).strip().partition("\n")[0])

    try:
        with warnings.catch_warnings(), event.install_listener("numba:compile", _CompileNotice()):
            warnings.showwarning = warn_once
            for start in _EXPECTED_IN_TUNING:
                warnings.filterwarnings("ignore", start)
            yield
    except BrokenPipeError:
        # The reader, such as `head`, has had enough: Typer ends quietly.
        raise
    except (ValueError, OSError, ImportError, MemoryError) as error:
        notify("Error: " + " ".join(_cause(error).splitlines()))
        raise typer.Exit(1) from error
    except KeyboardInterrupt:
        notify("Interrupted.")
        raise typer.Exit(130) from None


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return f"There is not enough memory. {error}" if isinstance(error, MemoryError) else str(error)
