"""Loops that Numba compiles."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles on first use, and keeps the result on disk where some folder can be written."""
    try:
        return numba.njit(function, cache=True, nogil=True)
    except RuntimeError:  # a read-only install, and no home folder
        return numba.njit(function, nogil=True)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """`prefetch(array, i)` in a compiled loop starts to load `array[i]`, and does not wait.

    The array is a contiguous vector. Numba has no word for it, so this calls LLVM's.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(start, [arguments[1]]), cgutils.voidptr_t)
        hints = [cgutils.int32_t(hint) for hint in (0, 3, 1)]  # To read, into all caches, data.
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(hint.type for hint in hints)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *hints])

    return numba.void(array, numba.intp), emit
