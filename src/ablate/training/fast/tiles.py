"""Multiplies small square tiles of a map by a constant matrix from both sides, for Numba.

LLVM does not vectorise a loop that reads and writes dozens of pixels, so this spells out the
vectors: each holds a few channels of one pixel.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numpy import ndarray

from ablate.training.fast.scalars import FLOAT, inline_ir

LANES = 8
VECTOR = ir.VectorType(FLOAT, LANES)


def tile_transform(matrix: ndarray) -> Any:
    """`f(sources, at, targets, to)` writes matrix · tile · matrixᵀ for `LANES` channels.

    `sources` and `targets` hold the address of each pixel, row by row. `at` and `to` are added.
    """
    after, before = matrix.shape

    def generate(context: Any, build: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        def pointer(argument: int, pixel: int) -> Any:
            table, offset = arguments[argument : argument + 2]
            addresses = context.make_array(signature.args[argument])(context, build, table).data
            address = build.load(build.gep(addresses, [offset.type(pixel)]))
            return build.inttoptr(build.add(address, offset), VECTOR.as_pointer())

        def product(vectors: Any) -> list[Any]:
            return [_weighted_sum(build, weights, vectors) for weights in matrix]

        rows = [
            product([build.load(pointer(0, start + i), align=4) for i in range(before)])
            for start in range(0, before**2, before)
        ]
        for column, vectors in enumerate(zip(*rows, strict=True)):
            for row, vector in enumerate(product(vectors)):
                build.store(vector, pointer(2, row * after + column), align=4)

    @inline_ir
    def transform(_: Any, sources: Any, at: Any, targets: Any, to: Any) -> Any:
        return types.void(sources, types.int64, targets, types.int64), generate

    return transform


def _weighted_sum(build: ir.IRBuilder, weights: ndarray, vectors: Any) -> Any:
    total = None
    # A term of weight 1 goes first, so that each other one is a single fused multiply-add.
    for weight, vector in sorted(zip(weights, vectors, strict=True), key=lambda t: t[0] != 1):
        if weight:
            term = build.fmul(vector, VECTOR([float(weight)] * LANES), flags=["contract"])
            total = term if total is None else build.fadd(total, term, flags=["contract"])
    return total
