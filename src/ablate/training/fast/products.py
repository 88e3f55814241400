"""Products of many small float32 matrices, for Numba.

A BLAS first copies its operands into blocks. On matrices that fit the cache, that costs more than
it saves: this reads them where they lie.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numpy import ndarray

from ablate.training.fast.loops import cached
from ablate.training.fast.scalars import FLOAT, INT32, inline_ir

COLUMNS = 16
ROWS = 8 if binding.get_host_cpu_features().get("avx512f") else 4
"""The sums of one block. Eight registers of them keep both multipliers busy."""
ROW = ir.VectorType(FLOAT, COLUMNS)


@cached
def multiply(a: ndarray, b: ndarray, c: ndarray, adds: bool) -> None:
    """c[i] = a[i] @ b[i], or += if it `adds`.

    The rows of b and c must be contiguous. Whole blocks are computed, so each matrix must have
    memory up to the next multiple of `COLUMNS` on every side.
    """
    a_next, a_down, a_across = a.strides
    (b_next, b_down, size), (c_next, c_down, _) = b.strides, c.strides
    for i in range(len(a)):
        for column in range(0, b.shape[2], COLUMNS):
            right = address(b) + i * b_next + column * size, b_down
            for row in range(0, a.shape[1], ROWS):
                left = address(a) + i * a_next + row * a_down, a_down, a_across
                result = address(c) + i * c_next + row * c_down + column * size, c_down
                _block(left, right, result, a.shape[2], adds)


@inline_ir
def address(_: Any, array: Any) -> Any:
    """Unlike `array.ctypes.data`, it is signed and counts no references."""

    def generate(context: Any, build: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, build, arguments[0]).data
        return build.ptrtoint(data, ir.IntType(64))

    return types.int64(array), generate


@inline_ir
def _block(_: Any, left: Any, right: Any, result: Any, depth: Any, adds: Any) -> Any:
    """Each matrix is its address and its strides."""

    def generate(context: Any, build: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        def pointer(matrix: int, kind: ir.Type, *indices: Any) -> Any:
            place, *strides = cgutils.unpack_tuple(build, arguments[matrix])
            for stride, index in zip(strides, indices, strict=True):
                place = build.add(place, build.mul(stride, index))
            return build.inttoptr(place, kind.as_pointer())

        rows = [arguments[3].type(row) for row in range(ROWS)]
        sums = [cgutils.alloca_once_value(build, ROW([0.0] * COLUMNS)) for _ in rows]
        with cgutils.for_range(build, arguments[3]) as loop:
            factors = build.load(pointer(1, ROW, loop.index), align=4)
            for row, total in zip(rows, sums, strict=True):
                value = _repeated(build, build.load(pointer(0, FLOAT, row, loop.index)))
                term = build.fmul(value, factors, flags=["contract"])
                build.store(build.fadd(build.load(total), term, flags=["contract"]), total)
        with build.if_then(arguments[4]):
            for row, total in zip(rows, sums, strict=True):
                held = build.load(pointer(2, ROW, row), align=4)
                build.store(build.fadd(build.load(total), held), total)
        for row, total in zip(rows, sums, strict=True):
            build.store(build.load(total), pointer(2, ROW, row), align=4)

    return types.void(left, right, result, depth, types.boolean), generate


def _repeated(build: ir.IRBuilder, value: Any) -> Any:
    first = build.insert_element(ROW(None), value, INT32(0))
    return build.shuffle_vector(first, first, ir.VectorType(INT32, COLUMNS)([0] * COLUMNS))
