"""Leave a function that only compiled code calls as LLVM source, for its caller to build.

Numba would optimise it and emit machine code, and do both again inside every function above it.
Compiling would then take about 1.7 times as long.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _SourceOnly(JITCodeLibrary):
    @property
    def codegen(self) -> Any:
        # Without machine code there is nowhere to note Python objects, and ours use none.
        return SimpleNamespace(set_env=lambda name, environment: None)

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class InnerCompiler(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _SourceOnly(self.state.targetctx.codegen(), "inner")
        return super().define_pipelines()
