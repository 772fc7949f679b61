"""An installed wheel compiles nothing.

A build takes the code that is already on disk, so these tests do not compile everything again.
"""

import importlib
import os
import pkgutil
import platform
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import pqsvm
from pqsvm.precompile import run_workloads
from pqsvm.runtime.compiled import ENTRIES

ROOT = Path(__file__).parents[2]


def python(*arguments, cwd, **variables):
    command = [sys.executable, *map(str, arguments)]
    ended = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True
    )
    assert ended.returncode == 0, ended.stderr
    return ended


def build(project, folder, how="build_wheel"):
    ended = python("-c", f"import hatch_build; hatch_build.{how}({str(folder)!r})", cwd=project)
    [wheel] = folder.glob("*.whl")
    return wheel, ended.stderr


def test_an_installed_wheel_compiles_nothing(tmp_path):
    wheel, _ = build(ROOT, tmp_path)
    version = f"cp{sys.version_info.major}{sys.version_info.minor}"
    assert f"-{version}-{version}-" in wheel.name and not wheel.stem.endswith("-any")
    site = tmp_path / "site"
    python("-m", "pip", "install", "--no-deps", "--no-index", "-t", site, wheel, cwd=tmp_path)
    installed = sorted(site.rglob("*"))
    for path in installed:
        os.utime(path, (1, 1))
        path.chmod(0o555)
    elsewhere = {"PYTHONPATH": str(site)}
    elsewhere |= dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(tmp_path))
    if platform.machine() in ("x86_64", "AMD64"):
        elsewhere["NUMBA_CPU_NAME"] = "skylake"  # another processor, with this one's features
    ended = python(Path(__file__).with_name("every_use.py"), site, cwd=tmp_path, **elsewhere)
    assert "Compiling" not in ended.stderr
    assert sorted(site.rglob("*")) == installed


def test_the_build_reaches_every_entry_function():
    for module in pkgutil.walk_packages(pqsvm.__path__, "pqsvm."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    called = set()
    with pytest.MonkeyPatch.context() as patch:
        call = type(ENTRIES[0]).__call__
        patch.setattr(
            type(ENTRIES[0]), "__call__", lambda f, *a, **k: called.add(f) or call(f, *a, **k)
        )
        run_workloads()
    missed = [f"{entry.__module__}.{entry.__name__}" for entry in ENTRIES if entry not in called]
    missed = [name for name in missed if name.startswith("pqsvm.")]
    assert missed == [], "Add jobs that call these to pqsvm/precompile/workloads.py."


@pytest.fixture
def project_that_cannot_compile(tmp_path):
    project = tmp_path / "project"
    shutil.copytree(ROOT / "src", project / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, project)
    (project / "src/pqsvm/precompile/__init__.py").write_text("raise ImportError('no Numba')")
    return project


def test_a_build_that_cannot_compile_gives_a_pure_wheel(project_that_cannot_compile, tmp_path):
    wheel, messages = build(project_that_cannot_compile, tmp_path)
    assert wheel.stem.endswith("-py3-none-any") and "not compiled" in messages
    names = zipfile.ZipFile(wheel).namelist()
    assert "pqsvm/runtime/compiled.py" in names
    assert [name for name in names if "machine_code" in name] == []


def test_an_editable_install_does_not_try_to_compile(project_that_cannot_compile, tmp_path):
    wheel, messages = build(project_that_cannot_compile, tmp_path, "build_editable")
    assert wheel.stem.endswith("-py3-none-any") and messages == ""
