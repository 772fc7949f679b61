"""Leave a function that only compiled code calls as LLVM source, for its caller to build.

Numba would optimise it and emit machine code, and do both again inside every function above it.
Compiling would then take about 1.7 times as long. In the caller's library such functions are then
private, so that LLVM drops the arguments that they do not read: a named tuple is passed one word at
a time.
"""

from types import SimpleNamespace
from typing import Any

from llvmlite.binding import Linkage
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


class _WithPrivateCallees(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        super()._optimize_final_module()


class EntryCompiler(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _WithPrivateCallees(self.state.targetctx.codegen(), "entry")
        self.state.library.enable_object_caching()
        return super().define_pipelines()
