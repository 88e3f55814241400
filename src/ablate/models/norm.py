"""Batch normalisation with the thesis's (Keras 2.0) constants."""

import torch
from torch import Tensor, nn
from torch.nn import functional

MOMENTUM = 0.01
RECENCY = 10


class BatchNorm(nn.Module):
    running_mean: Tensor
    running_var: Tensor
    batches: Tensor
    eps = 1e-3

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))
        self.register_buffer("running_mean", torch.zeros(channels))
        self.register_buffer("running_var", torch.ones(channels))
        self.register_buffer("batches", torch.zeros(()))

    def track(self, mean: Tensor, biased_var: Tensor) -> None:
        # Until the momentum takes over, this averages about the last tenth of the batches. Short
        # runs would otherwise be scored with the initial values, or with those of early weights.
        weight = (RECENCY / (self.batches.add_(1) + (RECENCY - 1))).clamp_(min=MOMENTUM)
        self.running_mean.lerp_(mean, weight)
        self.running_var.lerp_(biased_var, weight)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return functional.batch_norm(
                x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
            )
        # With a momentum of 1, torch leaves this batch's statistics in these two.
        mean, var = torch.zeros_like(self.running_mean), torch.zeros_like(self.running_var)
        y = functional.batch_norm(x, mean, var, self.weight, self.bias, True, 1.0, self.eps)
        count = x.numel() // x.shape[1]
        self.track(mean, var * ((count - 1) / count))
        return y
