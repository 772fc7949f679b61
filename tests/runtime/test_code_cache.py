"""Code on disk is used whenever it fits and never when it does not, whatever goes wrong."""

import os
import platform
import signal
import subprocess
import sys

import pytest
from numba import typeof

from pqsvm.runtime import code_cache
from pqsvm.runtime.fingerprints import fingerprint

SOURCE = """
from typing import NamedTuple

from numba.extending import overload

from pqsvm.runtime.compiled import entry, inner, scanning

FACTOR = 3
UNUSED = 1

class Pair(NamedTuple):
    a: int
    b: int

def offset(x):
    return x + 100

@overload(offset)
def compile_offset(x):
    return lambda x: 100 + x

@inner
def scaled(x):
    return FACTOR * x

@entry
def total(pair):
    return offset(scaled(pair.a) + pair.b)
"""
CALL = "import solver; print(solver.total(solver.Pair(1, 2)))"


def digest(source):
    exec(source, names := {"__name__": "solver"})
    return fingerprint(names["total"], (typeof(names["Pair"](1, 2)),))


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("FACTOR = 3", "FACTOR = 4", True),
        ("FACTOR = 3", "FACTOR = 3.0", True),
        ("FACTOR * x", "FACTOR + x", True),
        ("100 + x", "200 + x", True),
        ("@inner", "@scanning", True),
        ("a: int\n    b: int", "b: int\n    a: int", True),
        ("UNUSED = 1", "UNUSED = 2", False),
        ("@inner", "# A comment.\n@inner", False),
    ],
)
def test_a_fingerprint_follows_all_that_a_function_reaches(old, new, matters):
    assert (digest(SOURCE) != digest(SOURCE.replace(old, new))) == matters


@pytest.fixture
def run(tmp_path):
    """Run a program beside `solver.py`. Returns its output, and how many notices it gave."""
    (tmp_path / "solver.py").write_text(SOURCE)

    def run(program=CALL, **variables):
        variables["NUMBA_CACHE_DIR"] = str(tmp_path / "cache")
        command = [sys.executable, "-B", "-c", program]
        ended = subprocess.run(
            command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True
        )
        assert ended.returncode == 0, ended.stderr
        return ended.stdout.strip(), ended.stderr.count(code_cache.NOTICE)

    return run


def test_code_is_compiled_again_only_when_it_cannot_be_used(run, tmp_path):
    assert run() == ("105", 1)
    os.utime(tmp_path / "solver.py", (1, 1))
    assert run() == ("105", 0)
    [file] = tmp_path.glob("cache/pqsvm/*.code")
    file.write_bytes(file.read_bytes()[:-9] + bytes(9))
    assert run() == ("105", 1)
    if platform.machine() in ("x86_64", "AMD64"):
        assert run(NUMBA_CPU_NAME="skylake") == ("105", 0)
    assert run(NUMBA_CPU_NAME="generic") == ("105", 1)


def test_a_full_disk_neither_stops_a_fit_nor_lets_old_code_run(run, tmp_path):
    pytest.importorskip("resource")
    assert run() == ("105", 1)
    (tmp_path / "solver.py").write_text(SOURCE.replace("FACTOR = 3", "FACTOR = 4"))
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)); "
    assert run(full + CALL) == ("106", 1)
    assert run() == ("106", 1)


def test_with_nowhere_to_write_code_is_compiled_in_memory(run):
    nowhere = (
        "from pathlib import Path; from pqsvm.runtime import code_cache; "
        "code_cache._folders = lambda: [Path('solver.py/cache')]; "
    )
    assert run(nowhere + CALL) == ("105", 1)


def test_workers_that_start_together_compile_once_and_say_so_once(run, tmp_path):
    (tmp_path / "workers.py").write_text(
        "import multiprocessing, solver\n"
        "def work(together, kinds, compiled):\n"
        "    together.wait()\n"
        "    assert [solver.total(solver.Pair(kind(1), 2)) for kind in kinds] == [105, 105]\n"
        "    compiled.put(sum(solver.total.stats.cache_misses.values()))\n"
        "def main():\n"
        "    new = multiprocessing.get_context('spawn')\n"
        "    together, compiled = new.Barrier(3), new.Queue()\n"
        "    orders = (int, float), (int, float), (float, int)\n"
        "    for kinds in orders:\n"
        "        new.Process(target=work, args=(together, kinds, compiled)).start()\n"
        "    print(sum(compiled.get(timeout=120) for _ in orders))\n"
    )
    assert run("import workers; workers.main()") == ("2", 1)


def test_ctrl_c_at_any_lock_of_the_compiler_leaves_it_working(run):
    program = f"""
import signal, threading, solver
from numba.core import event

class Interrupt(event.Listener):
    on_start = on_end = lambda self, _: signal.raise_signal({int(signal.SIGINT)})

try:
    with event.install_listener("numba:compiler_lock", Interrupt()):
        solver.total(solver.Pair(1, 2))
except KeyboardInterrupt:
    # Another thread would wait for ever for a lock that this one had kept.
    later = threading.Thread(target=lambda: print(solver.total(solver.Pair(1.0, 2))), daemon=True)
    later.start()
    later.join(120)
"""
    assert run(program) == ("105.0", 1)  # while compiling
    assert run(program) == ("105.0", 0)  # while loading
