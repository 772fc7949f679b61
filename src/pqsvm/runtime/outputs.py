"""Writing files so that a failure, or a slip on the command line, loses nothing."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` only once it is complete."""
    if _is_stream(Path(path)):
        with open(path, "wb") as file:
            yield file
        return
    _check_writable(Path(path))
    target = Path(path).resolve()
    draft = target.with_name(f".pqsvm-{secrets.token_hex(6)}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any long work, an output that is unwritable or is another of the files."""
    taken = [path for path in inputs if path]
    for output in outputs:
        if output is None or _is_stream(output):
            continue
        for other in taken:
            if _same_file(output, other):
                raise ValueError(f"Writing {output} would overwrite {other}; choose another name.")
        _check_writable(output)
        taken.append(output)


def _is_stream(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()


def _same_file(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()


def _check_writable(path: Path) -> None:
    folder = path.resolve().parent
    if path.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
    if not folder.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {folder} does not exist.")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise PermissionError(f"Cannot write {path}: it or its folder is read-only.")
