"""The properties in Thoma's Table 10, measured on the functions themselves."""

import torch
from torch import Tensor, nn

from ablate.models.chain import build_activation
from ablate.spec.base import Component

SATURATED = 20.0
FLAT = 0.01


def activation_properties(activation: Component) -> dict[str, str]:
    module = build_activation(activation, (2, 1, 1)).double()
    for parameter in module.parameters():
        nn.init.constant_(parameter, 0.25)  # as if learned: PReLU starts out as ReLU

    def function(x: Tensor) -> Tensor:
        # A second channel, held at 0, gives softmax something to compete with.
        return module(torch.stack([x, torch.zeros_like(x)], 1)[:, :, None, None])[:, 0, 0, 0]

    x = torch.linspace(-SATURATED, SATURATED, 401, dtype=torch.float64, requires_grad=True)
    y = function(x)
    end_slopes = torch.autograd.grad(y.sum(), x)[0][[0, -1]].abs()
    far = torch.tensor([-1e4, 1e4], dtype=torch.float64)
    bounded_sides = int(((function(far * 100) - function(far)).abs() < FLAT).sum())
    vanishes = (end_slopes < FLAT).all() or (end_slopes == 0).any()
    return {
        "vanishing_gradient": "yes" if vanishes else "no",
        "negative_output": "yes" if (y < 0).any() else "no",
        "bounded": ("no", "one side", "both sides")[bounded_sides],
    }
