"""When a job goes to scikit-learn's own loop.

It does if it needs something that our loop does not record, or if a fit fails for a reason of the
user's, since `error_score` then applies. Any other exception is a fault of ours, and is raised.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pqsvm.errors import InputError


class NotShareable(Exception):
    """The job is one for scikit-learn's own loop."""


HANDED_OVER: tuple[type[Exception], ...] = (NotShareable, InputError)


@contextmanager
def trying_shared_loop() -> Iterator[None]:
    """Leave the block if the job is handed over."""
    try:
        yield
    except HANDED_OVER:
        return


@contextmanager
def users_step() -> Iterator[None]:
    """Run the user's own code, or a check of their input. scikit-learn will report any failure."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise NotShareable from error


def replayable(cv: Any) -> Any:
    """Folds given as an iterator can be read only once, and the job may need them twice."""
    return list(cv) if isinstance(cv, Iterator) else cv
