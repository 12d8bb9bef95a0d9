"""Passing the arrays of a named tuple to kernels as bare pointers.

Numba passes an array as seven or more scalars. With a dozen arrays in each call, that code took
most of the time to compile the network's kernels, and much of the time to run them.

A kernel indexes such an array as `vector[i]` or `matrix[i][j]`, with no negative index. It has no
length and no slices. It must be C-contiguous, and the kernel must be a nonallocating one.
"""

import operator
from typing import Any

import numpy as np
from numba import typeof, types
from numba.core import cgutils
from numba.extending import (
    NativeValue,
    lower_builtin,
    models,
    register_model,
    type_callable,
    typeof_impl,
    unbox,
)


class _VectorPointer(types.CPointer):  # type: ignore[misc]
    """The Numba type of a one-dimensional array's address."""


class _MatrixPointer(types.Type):  # type: ignore[misc]
    """The Numba type of a two-dimensional array's address and row length."""

    def __init__(self, dtype: Any) -> None:
        self.row_type = _VectorPointer(dtype)
        super().__init__(f"MatrixPointer({dtype})")


class _MatrixModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, matrix: _MatrixPointer) -> None:
        super().__init__(manager, matrix, [("data", matrix.row_type), ("row_length", types.intp)])


def _unbox_array(dtype: Any, dimension_count: int, array: Any, unboxer: Any) -> Any:
    array_type = types.Array(dtype, dimension_count, "C")
    value = unboxer.unbox(array_type, array).value
    return unboxer.context.make_array(array_type)(unboxer.context, unboxer.builder, value)


def _unbox_vector(vector: _VectorPointer, array: Any, unboxer: Any) -> Any:
    return NativeValue(_unbox_array(vector.dtype, 1, array, unboxer).data)


def _unbox_matrix(matrix: _MatrixPointer, array: Any, unboxer: Any) -> Any:
    fields = _unbox_array(matrix.row_type.dtype, 2, array, unboxer)
    row_length = unboxer.builder.extract_value(fields.shape, 1)
    return NativeValue(cgutils.make_anonymous_struct(unboxer.builder, [fields.data, row_length]))


def _infer_row_type(matrix: Any, index: Any) -> Any:
    is_row = isinstance(matrix, _MatrixPointer) and isinstance(index, types.Integer)
    return matrix.row_type(matrix, types.intp) if is_row else None


def _emit_row_address(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
    data, row_length = cgutils.unpack_tuple(builder, values[0], 2)
    return builder.gep(data, [builder.mul(values[1], row_length)])


def _infer_field_type(field: Any) -> Any:
    field_type = typeof(field)
    if not isinstance(field, np.ndarray):
        return field_type
    if field_type.layout != "C":
        raise TypeError(f"an array that is passed as a pointer has layout {field_type.layout}")
    # Numba cannot store a bool through a pointer.
    dtype = types.uint8 if field.dtype == np.bool_ else field_type.dtype
    return (_VectorPointer if field.ndim == 1 else _MatrixPointer)(dtype)


def pass_as_pointers[Class: type](named_tuple: Class) -> Class:
    """Make kernels receive the arrays among the fields of `named_tuple` as pointers."""

    def infer_tuple_type(instance: Any, _context: Any) -> Any:
        return types.NamedTuple([_infer_field_type(field) for field in instance], named_tuple)

    typeof_impl.register(named_tuple)(infer_tuple_type)
    return named_tuple


register_model(_VectorPointer)(models.PointerModel)
register_model(_MatrixPointer)(_MatrixModel)
unbox(_VectorPointer)(_unbox_vector)
unbox(_MatrixPointer)(_unbox_matrix)
type_callable(operator.getitem)(lambda _: _infer_row_type)
lower_builtin(operator.getitem, _MatrixPointer, types.intp)(_emit_row_address)
