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
    """`f(source, at, target, to)` writes matrix · tile · matrixᵀ for `LANES` channels.

    `at` and `to` place a tile in its array's memory: its start, and its steps down and across.
    """
    after, before = matrix.shape

    def generate(context: Any, build: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        def pointers(argument: int, size: int) -> list[list[Any]]:
            array = context.make_array(signature.args[argument])(
                context, build, arguments[argument]
            )
            start, down, across = (
                build.extract_value(arguments[argument + 1], index) for index in range(3)
            )

            def pointer(row: int, column: int) -> Any:
                steps = build.mul(down, down.type(row)), build.mul(across, across.type(column))
                place = build.gep(array.data, [build.add(start, build.add(*steps))])
                return build.bitcast(place, VECTOR.as_pointer())

            return [[pointer(row, column) for column in range(size)] for row in range(size)]

        def product(vectors: Any) -> list[Any]:
            return [_weighted_sum(build, weights, vectors) for weights in matrix]

        rows = [product([build.load(p, align=4) for p in row]) for row in pointers(0, before)]
        targets = pointers(2, after)
        for column, vectors in enumerate(zip(*rows, strict=True)):
            for row, vector in enumerate(product(vectors)):
                build.store(vector, targets[row][column], align=4)

    @inline_ir
    def transform(_: Any, source: Any, at: Any, target: Any, to: Any) -> Any:
        return types.void(source, at, target, to), generate

    return transform


def _weighted_sum(build: ir.IRBuilder, weights: ndarray, vectors: Any) -> Any:
    total = None
    # A term of weight 1 goes first, so that each other one is a single fused multiply-add.
    for weight, vector in sorted(zip(weights, vectors, strict=True), key=lambda t: t[0] != 1):
        if weight:
            term = build.fmul(vector, VECTOR([float(weight)] * LANES), flags=["contract"])
            total = term if total is None else build.fadd(total, term, flags=["contract"])
    return total
