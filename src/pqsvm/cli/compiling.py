"""The command that compiles the solvers ahead of their use."""

from pqsvm.cli.guard import guarded
from pqsvm.precompile import compile_everything
from pqsvm.report.terminal import notify


@guarded()
def run_compile() -> None:
    """Compile whatever this computer lacks."""
    folders = sorted({str(file.parent) for file in compile_everything()})
    notify(f"The solvers are compiled for this computer, in {' and '.join(folders)}.")
