"""3×3 convolutions in float32 by Winograd's F(4×4, 3×3), with a quarter of the multiplications.

A tile of 4×4 outputs is Aᵀ((G kernel Gᵀ) ⊙ (Bᵀ inputs B))A, for the 6×6 inputs around it (Lavin
and Gray, 2016). Over the channels, that makes 36 matrix products, which are left to torch.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy import float32 as f32
from numpy import ndarray
from torch import Tensor, nn

from ablate.training.fast.arrays import channels_last, empty_map, pixels
from ablate.training.fast.loops import cached
from ablate.training.fast.threads import in_parts
from ablate.training.fast.tiles import LANES, tile_transform

# These round less than the customary 0, ±1 and ±2, and are as exact in binary.
POINTS = (0, 0.75, -0.75, 1.5, -1.5)
FEWEST_CHANNELS, FEWEST_TILES = 16, 32
"""With fewer, the transforms cost more than they save."""
VALUES_AT_ONCE = 500_000
"""A few images at a time keep their transformed tiles in the cache."""


def _evaluation(terms: int) -> ndarray:
    """From a polynomial's coefficients to its values at the points and at infinity."""
    return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])


_interpolation = np.linalg.inv(_evaluation(6)).T.round(12)
_scales = np.array([row[row.nonzero()][-1] for row in _interpolation])[:, None]
A, BT, G = _evaluation(4), _interpolation / _scales, _evaluation(3) * _scales
KERNEL_TRANSFORM = torch.from_numpy(np.kron(G, G).astype(f32))
_by_bt, _by_a, _by_at = tile_transform(BT), tile_transform(A), tile_transform(A.T)


def pays_off(conv: nn.Conv2d, x: Tensor) -> bool:
    settings = conv.kernel_size, conv.stride, conv.padding, conv.groups
    return (
        settings == ((3, 3), (1, 1), (1, 1), 1)
        and not torch.is_autocast_enabled("cpu")  # in bf16 it would be too inexact
        and min(conv.in_channels, conv.out_channels) >= FEWEST_CHANNELS
        and min(x.shape[2:]) >= 4
        and len(x) * _tiles(x) >= FEWEST_TILES
    )


def convolve(x: Tensor, kernel: Tensor) -> Tensor:
    return _Convolution.apply(channels_last(x), kernel)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Tensor) -> Tensor:
        ctx.save_for_backward(x, kernel)
        y = empty_map((len(x), len(kernel), *x.shape[2:]), x.dtype)
        weights = _transformed(kernel.permute(2, 3, 1, 0))
        for inputs, outputs in _chunks(x, y):
            torch.bmm(inputs.through(_from_windows), weights, out=outputs.matrices)
            outputs.through(_to_tiles)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        """dx is dy's convolution with the turned kernel, and x · dx has that kernel's gradient."""
        x, kernel = ctx.saved_tensors
        weights = _transformed(kernel.permute(2, 3, 0, 1).flip(0, 1))
        dx, dweights = torch.empty_like(x), torch.zeros_like(weights)
        for gradients, inputs, outputs in _chunks(channels_last(dy), x, dx):
            torch.bmm(gradients.through(_from_windows), weights, out=outputs.matrices)
            outputs.through(_to_tiles)
            dweights.baddbmm_(gradients.matrices.mT, inputs.through(_from_tiles))
        turned = (KERNEL_TRANSFORM.T @ dweights.flatten(1)).view(3, 3, *kernel.shape[:2])
        return dx, channels_last(turned.flip(0, 1).permute(2, 3, 0, 1))


def _transformed(kernel: Tensor) -> Tensor:
    return (KERNEL_TRANSFORM @ kernel.reshape(9, -1)).view(36, *kernel.shape[2:])


def _tiles(x: Tensor) -> int:
    return -(-x.shape[2] // 4) * -(-x.shape[3] // 4)


class _Chunk:
    """Some images of a map, and room for their transformed tiles."""

    def __init__(self, x: Tensor, images: int) -> None:
        self.pixels, channels = pixels(x)[:images], x.shape[1]
        # A last tile of zeros keeps the 36 matrices from competing for the same cache lines.
        room = torch.empty(36, images * _tiles(x) + 1, -(-channels // LANES) * LANES)
        room[:, -1] = 0
        self.matrices, self.room = room[:, :, :channels], room.numpy()[:, :-1].swapaxes(0, 1)

    def through(self, loop: Callable[[ndarray, ndarray], None]) -> Tensor:
        in_parts(len(self.pixels), loop, self.room, self.pixels)
        return self.matrices


def _chunks(*maps: Tensor) -> Iterator[list[_Chunk]]:
    images, channels = len(maps[0]), max(each.shape[1] for each in maps)
    # Each chunk reads all the weights, so wide layers take as many tiles as they have channels.
    tiles = max(VALUES_AT_ONCE // (36 * channels), channels) * torch.get_num_threads()
    step, arrays = -(-tiles // _tiles(maps[0])), list(map(pixels, maps))
    for start in range(0, images, step):
        if start == 0 or start + step > images:
            chunks = [_Chunk(each, min(step, images - start)) for each in maps]
        for chunk, array in zip(chunks, arrays, strict=True):
            chunk.pixels = array[start : start + step]
        yield chunks


@cached
def _canvas(x: ndarray, room: ndarray) -> ndarray:
    """Zeros for an image, rounded up to whole tiles and vectors, with a border of one pixel."""
    height, width = (x.shape[1] + 3) // 4 * 4, (x.shape[2] + 3) // 4 * 4
    return np.zeros((height + 2, width + 2, room.shape[2]), f32)


@cached
def _copy(source: ndarray, target: ndarray) -> None:
    """As many channels of as many pixels as both rows have."""
    for pixel in range(min(len(source), len(target))):
        for channel in range(min(source.shape[1], target.shape[1])):
            target[pixel, channel] = source[pixel, channel]


@cached
def _places(canvas: ndarray, room: ndarray, image: int, border: int) -> list[tuple]:
    """Where each vector of each tile lies on the canvas, and among the transformed tiles."""
    (height, width, channels), matrix = canvas.shape, room.strides[1] // room.itemsize
    tile, places = image * (height // 4) * (width // 4), []  # a Numba generator would leak `room`
    for top in range(1 - border, height - 4, 4):
        for left in range(1 - border, width - 4, 4):
            for channel in range(0, channels, LANES):
                on_canvas = (top * width + left) * channels + channel, width * channels, channels
                places.append((on_canvas, (tile * channels + channel, 6 * matrix, matrix)))
            tile += 1
    return places


@cached
def _transform(border: int, room: ndarray, x: ndarray) -> None:
    """With a border, the 6×6 window around each tile. Without, the tile itself."""
    canvas = _canvas(x, room)
    for image in range(len(x)):
        for row in range(x.shape[1]):
            _copy(x[image, row], canvas[row + 1, 1:])
        for on_canvas, in_room in _places(canvas, room, image, border):
            if border:
                _by_bt(canvas, on_canvas, room, in_room)
            else:
                _by_a(canvas, on_canvas, room, in_room)


_from_windows, _from_tiles = (functools.partial(_transform, border) for border in (1, 0))


@cached
def _to_tiles(room: ndarray, y: ndarray) -> None:
    canvas = _canvas(y, room)
    for image in range(len(y)):
        for on_canvas, in_room in _places(canvas, room, image, 0):
            _by_at(room, in_room, canvas, on_canvas)
        for row in range(y.shape[1]):
            _copy(canvas[row + 1, 1:], y[image, row])
