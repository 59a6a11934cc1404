"""The one place for Numba's options."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import overload
from numpy.typing import NDArray

from .cache import IS_CHECKED, KernelCache
from .teamwork import SHARED_FOLDER, take_turns

Function = TypeVar("Function", bound=Callable[..., Any])
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
SPARE = 16
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "boundscheck": IS_CHECKED}


class _CompileNotice(event.Listener):
    """Says once why the first call is slow."""

    has_spoken = False

    def on_start(self, started: Any) -> None:
        if not self.has_spoken and started.data["dispatcher"].py_func.__module__.startswith("nnscale_dask."):
            self.has_spoken = True
            logging.getLogger(__name__).warning(
                "Compiling kernels for this processor, and keeping them. `nnscale compile` does them all at once."
            )

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def kernel(function: Function) -> Function:
    """Compile an entry point, cached on disk between processes."""
    options: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True}
    dispatcher: Any = numba.njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # Neither the package nor the home folder is writable.
        dispatcher._cache = KernelCache(function)
    if SHARED_FOLDER:
        take_turns(dispatcher, SHARED_FOLDER)
    return cast(Function, dispatcher)


def _helper(function: Function, *, force_inline: bool, allocates: bool = False) -> Function:
    # Without the runtime (_nrt), passing an array costs no atomic reference count.
    options: dict[str, Any] = {"_nrt": allocates, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    options |= {"forceinline": force_inline, "no_rewrites": True}
    dispatcher: Any = numba.njit(**_OPTIONS, **options)(function)
    if SHARED_FOLDER:
        with suppress(RuntimeError):  # As for a kernel.
            dispatcher._cache = KernelCache(function, SHARED_FOLDER)
        take_turns(dispatcher, SHARED_FOLDER)
    return cast(Function, dispatcher)


def constructor(function: Function) -> Function:
    """Compile a helper of kernels that allocates their arrays."""
    return _helper(function, force_inline=False, allocates=True)


def inline(function: Function) -> Function:
    """Compile a small helper of kernels. It may not allocate or return arrays."""
    return _helper(function, force_inline=True)


def subroutine(function: Function) -> Function:
    """Compile a large or rarely reached helper of kernels, under the rules of `inline`."""
    return _helper(function, force_inline=False)


def frozen(array: NDArray[Any], dtype: Any = np.float64) -> NDArray[Any]:
    """A read-only C-ordered view or copy, so that a kernel compiles for one signature."""
    view = np.ascontiguousarray(array, dtype=dtype).view()
    view.flags.writeable = False
    return view


def aligned(buffer: NDArray[Any]) -> NDArray[Any]:
    """All but SPARE items of a flat buffer, from a cache line on, so that no vector load spans two."""
    skip = (64 - np.int64(buffer.ctypes.data) % 64) % 64 // buffer.itemsize
    return buffer[skip : skip + len(buffer) - SPARE]


@overload(aligned, strict=False)
def _aligned_in_kernels(buffer: Any) -> Any:
    return aligned


plain_int: Any = np.int64  # Numba would compile a callee once more for every literal passed to it.
