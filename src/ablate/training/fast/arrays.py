"""NumPy views of channels-last tensors, for Numba. They are for use outside autograd."""

import torch
from numpy import ndarray
from torch import Tensor


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def empty_map(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    return torch.empty(shape, dtype=dtype, memory_format=torch.channels_last)


def pixels(x: Tensor) -> ndarray:
    """A channels-last map's memory, as (batch, height, width, channels)."""
    values = x.view(torch.int16) if x.dtype == torch.bfloat16 else x
    return values.numpy().transpose(0, 2, 3, 1)


def rows(x: Tensor) -> ndarray:
    """A channels-last map's memory, as (batch × height, width × channels)."""
    batch, channels, height, width = x.shape
    return pixels(x).reshape(batch * height, width * channels)
