"""The build: Hatchling's, with the solvers compiled into the wheel."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any

from hatchling import build
from hatchling.build import *  # noqa: F403  (this module is the build backend)
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.requirements import Requirement

# What a fit imports. A hook could ask for these itself, but editable installs would get them too.
FOR_FITS = {"numpy", "scipy", "numba", "scikit-learn", "joblib", "threadpoolctl", "filelock"}
FOR_FITS_ON_BLOCKS = "dask[array]"


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
    needed = [line for line in project["dependencies"] if Requirement(line).name in FOR_FITS]
    return [*build.get_requires_for_build_wheel(config_settings), *needed, FOR_FITS_ON_BLOCKS]


class CompileSolvers(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        # pip's isolated environment is also named in PYTHONPATH.
        paths = [str(Path(self.root, "src")), os.environ.get("PYTHONPATH", "")]
        run = subprocess.run(
            [sys.executable, "-m", "pqsvm.precompile"],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
            stdout=subprocess.PIPE,
        )
        files = [Path(os.fsdecode(line)) for line in run.stdout.splitlines()]
        if run.returncode or not files:
            self.app.display_warning("The solvers were not compiled. Each will be when first used.")
            return
        build_data["force_include"] |= {str(f): f"pqsvm/machine_code/{f.name}" for f in files}
        build_data.update(pure_python=False, infer_tag=True)
