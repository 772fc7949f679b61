"""Machine code on disk.

Each file is named by a digest of its source and of what it was compiled for, and appears only once
it is whole. So there is no index to fall out of step, and code that is stale is never found.
"""

import os
import pickle
import sys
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
    "Compiling pqsvm's solvers for this computer. Each is compiled once, when first used; "
    "`pqsvm compile` does them all ahead."
)
_CODE_SETTINGS = "OPT", "BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "SLP_VECTORIZE"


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
        # Numba's own cache would first import the whole compiler, which loading does not need.
        rtsys.initialize(cpu_target.target_context)
        return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(data))
    return None


def save(name: str, code: CompileResult) -> None:
    """Keep the code if there is room for it. If not, the next process compiles it again."""
    folder = writable_folder()
    # Code that holds an address, such as a large constant array's, is good for this process only.
    if folder is not None and not code.library.has_dynamic_globals:
        with suppress(OSError), atomic_write(folder / name) as file:
            file.write(zlib.compress(dumps(code._reduce())))


@contextmanager
def turn_to_compile(name: str) -> Iterator[None]:
    """Wait while another process compiles the same code."""
    from filelock import FileLock

    with ExitStack() as locks:
        if folder := writable_folder():
            with suppress(OSError):
                locks.enter_context(FileLock(folder / f"{name}.lock"))
        yield


@cache
def announce() -> None:
    print(NOTICE, file=sys.stderr, flush=True)
