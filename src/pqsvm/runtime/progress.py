"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock

# A terminal holds one live bar, so only the outermost piece of work shows one.
_TERMINAL = Lock()


@contextmanager
def progress_bar(description: str, total: float, show: bool) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances the bar by a number of steps."""
    if not show or not _TERMINAL.acquire(blocking=False):
        yield lambda steps: None
        return
    try:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), redirect_stdout=False) as bar:
            task = bar.add_task(escape(description), total=total)
            yield lambda steps: bar.advance(task, steps)
    finally:
        _TERMINAL.release()
