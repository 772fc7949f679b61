"""What surrounds every command: errors and warnings as single lines."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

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


@contextmanager
def guarded() -> Iterator[None]:
    """Run a command. Bad input ends it with one line and status 1, and Ctrl-C with 130."""
    warned: set[type] = set()

    def warn_once(message: Warning | str, category: type[Warning], *place: Any, **_: Any) -> None:
        if category not in warned:
            warned.add(category)
            notify("Warning: " + str(message).strip().partition("\n")[0])

    try:
        with warnings.catch_warnings():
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
