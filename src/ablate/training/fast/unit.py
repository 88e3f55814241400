"""A unit whose bias, batch norm and activation take one pass over the map."""

from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ablate.models.blocks import Unit
from ablate.models.norm import BatchNorm
from ablate.training.fast import loops
from ablate.training.fast.arrays import channels_last, rows
from ablate.training.fast.formulas import compile_activation


class FusedUnit(Unit):
    """Shares its layers with the plain unit, so both read and write the same weights."""

    def __init__(self, plain: Unit) -> None:
        super().__init__(plain.conv, plain.norm, plain.activation)
        self.compiled: ModuleType | None = None
        self.activation_is_fused = False

    def forward(self, x: Tensor) -> Tensor:
        bias = None
        if self.conv is not None:
            x, bias = _convolve_without_bias(self.conv, x), self.conv.bias
        if self.compiled is None:
            self._compile(tuple(x.shape[1:]))
        slopes = None
        if self.activation is not None and self.activation_is_fused:
            slopes = next(self.activation.parameters(), None)
        gamma, beta = (self.norm.weight, self.norm.bias) if self.norm else (None, None)
        y = _NormaliseAndActivate.apply(x, bias, gamma, beta, slopes, self.norm, self.compiled)
        return y if self.activation is None or self.activation_is_fused else self.activation(y)

    def _compile(self, shape: tuple[int, ...]) -> None:
        if self.activation is not None:
            self.compiled = compile_activation(self.activation, shape)
        self.activation_is_fused = self.compiled is not None
        self.compiled = self.compiled or compile_activation(nn.Identity(), shape)


def _convolve_without_bias(conv: nn.Conv2d, x: Tensor) -> Tensor:
    if x.shape[2:] == conv.kernel_size and conv.padding == (0, 0) and conv.groups == 1:
        # The kernel covers the whole map, and a matrix product does that faster.
        kernel = conv.weight.permute(0, 2, 3, 1).flatten(1)
        return functional.linear(x.permute(0, 2, 3, 1).flatten(1), kernel)[:, :, None, None]
    return functional.conv2d(x, conv.weight, None, conv.stride, conv.padding, groups=conv.groups)


class _NormaliseAndActivate(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        bias: Tensor | None,
        gamma: Tensor | None,
        beta: Tensor | None,
        slopes: Tensor | None,
        norm: BatchNorm | None,
        compiled: ModuleType,
    ) -> Tensor:
        x = channels_last(x)
        x_rows, zeros = rows(x), np.zeros(x.shape[1], np.float32)
        added = zeros if bias is None else bias.detach().numpy()
        # Everything before the activation folds into x · scale + shift.
        mean, inverse_std, scale, shift = zeros, zeros + 1, zeros + 1, added
        if norm is not None:
            if norm.training:
                mean, var = np.empty_like(zeros), np.empty_like(zeros)
                loops.moments(x_rows, mean, var)
                norm.track(torch.from_numpy(mean + added), torch.from_numpy(var))
            else:
                mean, var = norm.running_mean.numpy() - added, norm.running_var.numpy()
            inverse_std = 1 / np.sqrt(var + norm.eps)
            scale = norm.weight.detach().numpy() * inverse_std
            shift = norm.bias.detach().numpy() - mean * scale
        slope_rows = np.zeros((1, x_rows.shape[1]), np.float32)
        if slopes is not None:
            slope_rows = rows(channels_last(slopes))
        y = torch.empty_like(x)
        compiled.activate(x_rows, scale, shift, slope_rows, rows(y))
        ctx.save_for_backward(x)
        ctx.constants = (compiled, scale, shift, slope_rows, mean, inverse_std)
        ctx.normalised, ctx.batch_statistics = norm is not None, norm is not None and norm.training
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        (x,) = ctx.saved_tensors
        compiled, scale, shift, slope_rows, mean, inverse_std = ctx.constants
        _, channels, height, width = x.shape
        dx, dslopes = torch.empty_like(x), np.zeros_like(slope_rows)
        x_rows, dx_rows, totals = rows(x), rows(dx), np.zeros((2, channels))
        compiled.backpropagate(
            x_rows,
            scale,
            shift,
            slope_rows,
            mean,
            rows(channels_last(dy)),
            dx_rows,
            dslopes,
            totals,
        )
        dbeta, dgamma = totals.astype(np.float32)
        dgamma *= inverse_std
        # How much each value moved the statistics that it was normalised with.
        share = channels / x.numel() if ctx.batch_statistics else 0.0
        if ctx.normalised:
            tilt, offset = scale * dgamma * inverse_std * share, scale * dbeta * share
            loops.normalisation_gradient(x_rows, mean, scale, tilt, offset, dx_rows)
        # Subtracting the batch's mean cancels the bias exactly.
        dbias = np.zeros_like(dbeta) if ctx.batch_statistics else dbeta * scale
        if ctx.needs_input_grad[4]:
            dslopes = dslopes.reshape(1, height, width, channels).transpose(0, 3, 1, 2)
        gradients = zip((dbias, dgamma, dbeta, dslopes), ctx.needs_input_grad[1:5], strict=True)
        return dx, *(torch.from_numpy(g) if wanted else None for g, wanted in gradients), None, None
