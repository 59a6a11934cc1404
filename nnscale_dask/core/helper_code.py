"""A compiler for helpers that only kernels call.

Numba would optimise each helper together with all that it calls, and make machine code of it, only to do both
again within each caller. Here a helper stays LLVM code until a kernel takes it in, which halves a first call.
"""

from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _UnoptimisedLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        """Numba still looks up the helper's environment, which is a variable."""
        names = [own.name for own in self._final_module.global_variables if "NumbaEnv" in own.name]
        variables = "".join(f'\n@"{name}" = common global ptr null' for name in names)
        stub = binding.parse_assembly(f"{self._codegen._create_empty_module(self.name)}{variables}")
        self._codegen._add_module(stub)
        self._codegen._engine.finalize_object()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class HelperCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _UnoptimisedLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
