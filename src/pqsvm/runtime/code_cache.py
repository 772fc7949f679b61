"""Machine code on disk.

Each file is named by a digest of its source and of what it was compiled for, and appears only once
it is whole. So there is no index to fall out of step, and code that is stale is never found.
"""

import multiprocessing
import os
import pickle
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import llvmlite
import numba
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from pqsvm.runtime.fingerprints import fingerprint
from pqsvm.runtime.outputs import atomic_write

IN_PACKAGE = Path(__file__).parents[1] / "machine_code"
NOTICE = (
    "Compiling pqsvm's solvers for this computer, each when it is first used. "
    "This happens only once, and `pqsvm compile` does it ahead."
)
NOTICE_LASTS = 600  # seconds; after that, the same process number may be another program's
_CODE_SETTINGS = "OPT", "BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "SLP_VECTORIZE"

# Where each piece of code in this process is kept; None if it could not be saved.
files_in_use: dict[str, Path | None] = {}


@cache
def _target() -> str:
    """All that machine code depends on, beside its source."""
    system, processor, features = cpu_target.target_context.codegen().magic_tuple()
    # On x86 the features list every instruction, and the processor's name only guides their order.
    if system.startswith("x86") and features:
        processor = None
    versions = sys.version_info[:2], numba.__version__, llvmlite.__version__
    settings = [getattr(numba.config, name) for name in _CODE_SETTINGS]
    return repr((system, processor, features, versions, settings, numba.config.USING_SVML))


def file_name(function: str, source: str) -> str:
    return f"{function}-{fingerprint(source, _target())[:32]}.code"


def _folders() -> list[Path]:
    """Where code may be, in the order in which they are tried for writing."""
    chosen = [Path(numba.config.CACHE_DIR, "pqsvm")] if numba.config.CACHE_DIR else []
    return [*chosen, IN_PACKAGE, Path(user_cache_dir("pqsvm", appauthor=False))]


def writable_folder() -> Path | None:
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


def load(name: str) -> CompileResult | None:
    for folder in _folders():
        try:
            data = zlib.decompress((folder / name).read_bytes())
        except (OSError, zlib.error):  # absent, or its checksum shows damage
            continue
        files_in_use[name] = folder / name
        # Numba's own cache would first import the whole compiler, which loading does not need.
        rtsys.initialize(cpu_target.target_context)
        return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(data))
    return None


def save(name: str, code: CompileResult) -> None:
    """Keep the code if there is room for it. If not, the next process compiles it again."""
    folder, files_in_use[name] = writable_folder(), None
    # Code that holds an address, such as a large constant array's, is good for this process only.
    if folder is not None and not code.library.has_dynamic_globals:
        # The last part lists the Python objects of callees. Ours use none, and loading that list
        # would import much of Numba's compiler.
        *parts, _ = code._reduce()
        with suppress(OSError):
            with atomic_write(folder / name) as file:
                file.write(zlib.compress(dumps((*parts, ()))))
            files_in_use[name] = folder / name
            # Whoever comes later finds the code, and takes no lock.
            (folder / f"{name}.lock").unlink()


@contextmanager
def exclusively(name: str) -> Iterator[None]:
    """Wait until no other process is at work on this file."""
    from filelock import FileLock

    with ExitStack() as locks:
        if folder := writable_folder():
            with suppress(OSError):
                locks.enter_context(FileLock(folder / f"{name}.lock"))
        yield


_has_announced = False


def announce(notice: str = NOTICE) -> None:
    """Say that there will be a wait, once for a program and all of its worker processes."""
    global _has_announced
    if not _has_announced and _is_first_of_program():
        with suppress(OSError):
            print(notice, file=sys.stderr, flush=True)
    _has_announced = True


def _is_first_of_program() -> bool:
    program = str((multiprocessing.parent_process() or multiprocessing.current_process()).pid)
    if folder := writable_folder():
        record = folder / "announced"
        with exclusively(record.name), suppress(OSError):
            is_recent = record.exists() and time.time() - record.stat().st_mtime < NOTICE_LASTS
            if is_recent and record.read_text() == program:
                return False
            record.write_text(program)
    return True
