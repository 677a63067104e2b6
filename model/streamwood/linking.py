"""A shorter way through numba for the parts of kernels. It takes a quarter off the first start.

numba optimises each function and makes machine code of it, and does so again for every caller on the way up to the
kernel. A part needs neither: it is only ever linked in.
"""

from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_TESTED_WITH = (0, 68)  # this reaches into numba, so other releases of it take their own way


class _Part(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class _PartCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Part(self.state.targetctx.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        result = super().compile_extra(function)
        stand_in = object().__sizeof__  # numba files it under a built-in function, which only Python would call
        self.state.targetctx.insert_user_function(stand_in, result.fndesc, [result.library])
        return result._replace(entry_point=stand_in)


def part_compiler() -> Any:
    return _PartCompiler if numba.version_info.short == _TESTED_WITH else Compiler
