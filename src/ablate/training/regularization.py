"""Penalties on a network's kernels."""

import torch
from torch import Tensor, nn

from ablate.spec.run import Regularization


def penalty(spec: Regularization, kernels: list[nn.Parameter]) -> Tensor:
    return spec.strength * torch.stack([_MEASURES[spec.kind](w) for w in kernels]).sum()


@torch.no_grad()
def add_penalty_gradient(spec: Regularization, kernels: list[nn.Parameter]) -> None:
    """The gradient of `penalty`, without the copies that autograd would make."""
    for kernel in kernels:
        if kernel.grad is None:
            continue
        if spec.kind == "l2":
            kernel.grad.add_(kernel, alpha=2 * spec.strength)
        elif spec.kind == "l1":
            kernel.grad.add_(kernel.sign(), alpha=spec.strength)
        else:
            with torch.enable_grad():
                kernel.grad += torch.autograd.grad(penalty(spec, [kernel]), kernel)[0]


def _distance_from_orthogonal(kernel: Tensor) -> Tensor:
    """Σ|WᵀW − I|, along the shorter side of W, since only there can it reach 0."""
    matrix = kernel.movedim(1, -1).flatten(1)
    if len(matrix) > matrix.shape[1]:
        matrix = matrix.T
    return (matrix @ matrix.T - torch.eye(len(matrix), device=matrix.device)).abs().sum()


_MEASURES = {
    "l2": lambda kernel: kernel.square().sum(),
    "l1": lambda kernel: kernel.abs().sum(),
    "orthogonality": _distance_from_orthogonal,
}
