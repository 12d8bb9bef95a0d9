"""Array allocation for kernels.

Numba compiles `np.empty`, `np.zeros`, `np.full` and `copy` anew for each dtype and rank, which can
take longer than the kernel itself. These functions are emitted directly as LLVM instructions.
They can be called from Python too.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable
from numpy.typing import NDArray

_CACHE_LINE_BYTES = 64
type Shape = int | tuple[int, ...]


def allocate_aligned(shape: Shape, dtype: Any) -> NDArray[Any]:
    """Return an uninitialized C-contiguous array that starts on a cache line.

    A vector that spans two cache lines loads at half speed. In a kernel, `shape` is not validated.
    """
    count = math.prod(shape) if isinstance(shape, tuple) else shape
    buffer = np.empty(count + _CACHE_LINE_BYTES, dtype)
    offset = -buffer.ctypes.data % _CACHE_LINE_BYTES // buffer.itemsize
    return buffer[offset : offset + count].reshape(shape)


def allocate_zeros(shape: Shape, dtype: Any) -> NDArray[Any]:
    """Do as `allocate_aligned` does, and fill the array with zeros."""
    array = allocate_aligned(shape, dtype)
    array.fill(0)
    return array


def _infer_array_type(shape: Any, dtype: Any) -> Any:
    rank = len(shape) if isinstance(shape, types.BaseTuple) else 1
    return types.Array(dtype.instance_type, rank, "C")


def _define_allocator(function: Callable[..., Any], *, is_zeroed: bool) -> None:
    """Make `function(shape, dtype)` callable from kernels."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array_type = signature.return_type
        if isinstance(shape_type := signature.args[0], types.BaseTuple):
            dimensions = zip(cgutils.unpack_tuple(builder, values[0]), shape_type, strict=True)
        else:
            dimensions = zip(values[:1], [shape_type], strict=True)
        shape = [context.cast(builder, value, kind, types.intp) for value, kind in dimensions]
        element_type = context.get_data_type(array_type.dtype)
        strides = [cgutils.intp_t(context.get_abi_sizeof(element_type))]
        for length in reversed(shape):
            strides.insert(0, builder.mul(strides[0], length))
        byte_count = strides.pop(0)
        meminfo = context.nrt.meminfo_alloc_aligned(builder, byte_count, _CACHE_LINE_BYTES)
        data = context.nrt.meminfo_data(builder, meminfo)
        if is_zeroed:
            cgutils.memset(builder, data, byte_count, 0)
        array = context.make_array(array_type)(context, builder)
        data = builder.bitcast(data, element_type.as_pointer())
        context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=meminfo
        )
        return array._getvalue()

    type_callable(function)(lambda _: _infer_array_type)
    lower_builtin(function, types.Any, types.Any)(generate_code)


_define_allocator(allocate_aligned, is_zeroed=False)
_define_allocator(allocate_zeros, is_zeroed=True)
