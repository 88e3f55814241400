"""Max pooling that remembers each winner in one byte instead of eight."""

from typing import Any

import numpy as np
import torch
from numpy import float32 as f32
from numpy import ndarray
from torch import Tensor

from ablate.models.pooling import MaxPool
from ablate.training.fast.arrays import channels_last, pixels
from ablate.training.fast.loops import cached
from ablate.training.fast.scalars import load, store, where


class FastMaxPool(MaxPool):
    def forward(self, x: Tensor) -> Tensor:
        return _MaxPool.apply(x, self)


class _MaxPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, pool: MaxPool) -> Tensor:
        y = _empty_map((*x.shape[:2], *map(pool.output_size, x.shape[2:])), x.dtype)
        ctx.pool, ctx.shape, ctx.winners = pool, x.shape, np.empty(pixels(y).shape, np.uint8)
        _pick(pixels(channels_last(x)), pool.window, pool.stride, pixels(y), ctx.winners)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        dx = _empty_map(ctx.shape, dy.dtype)
        _route(pixels(channels_last(dy)), ctx.winners, ctx.pool.window, ctx.pool.stride, pixels(dx))
        return dx, None


def _empty_map(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    return torch.empty(shape, dtype=dtype, memory_format=torch.channels_last)


@cached
def _pick(x: ndarray, window: int, stride: int, y: ndarray, winners: ndarray) -> None:
    batch, height, width, channels = x.shape
    for n in range(batch):
        for top in range(y.shape[1]):
            for left in range(y.shape[2]):
                best, winner = y[n, top, left], winners[n, top, left]
                first = x[n, top * stride, left * stride]
                for c in range(channels):
                    best[c] = first[c]
                    winner[c] = 0
                for down in range(min(window, height - top * stride)):
                    for across in range(down == 0, min(window, width - left * stride)):
                        pixel = x[n, top * stride + down, left * stride + across]
                        place = np.uint8(down * window + across)
                        for c in range(channels):
                            value = load(pixel[c])
                            wins = (value > load(best[c])) | (value != value)
                            best[c] = pixel[c] if wins else best[c]
                            winner[c] = place if wins else winner[c]


@cached
def _route(dy: ndarray, winners: ndarray, window: int, stride: int, dx: ndarray) -> None:
    batch, height, width, channels = dx.shape
    for n in range(batch):
        image = dx[n].reshape(-1)
        for i in range(len(image)):
            image[i] = 0
        for top in range(dy.shape[1]):
            for left in range(dy.shape[2]):
                gradient, winner = dy[n, top, left], winners[n, top, left]
                for down in range(min(window, height - top * stride)):
                    for across in range(min(window, width - left * stride)):
                        pixel = dx[n, top * stride + down, left * stride + across]
                        place = np.uint8(down * window + across)
                        for c in range(channels):
                            share = where(winner[c] == place, load(gradient[c]), f32(0))
                            store(pixel, c, load(pixel[c]) + share)
