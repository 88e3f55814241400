"""Muon (Jordan et al., 2024) for a network's narrow kernels, and AdamW for the rest."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# A quintic that pushes all singular values towards 1 within a few rounds.
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
ROUNDS = 5
ADAM_RMS = 0.2
"""The usual size of AdamW's updates. Matching it lets both share one learning rate."""


class Muon(torch.optim.AdamW):
    """torch's own Muon takes neither convolution kernels nor a second rule for other weights.

    A kernel whose shorter side exceeds `widest` is left to AdamW, since the cost grows with that
    side's square. So is the last kernel, which gives the logits.
    """

    def __init__(
        self,
        groups: list[dict[str, Any]],
        momentum: float = 0.95,
        widest: int = 128,
        **options: Any,
    ) -> None:
        kernels = [each for each in groups[0]["params"] if each.dim() > 1 and len(each) > 1][:-1]
        narrow = [each for each in kernels if min(len(each), each[0].numel()) <= widest]
        taken = set(map(id, narrow))
        rest = [each for each in groups[0]["params"] if id(each) not in taken]
        super().__init__(
            [{**groups[0], "params": rest}, *groups[1:], {"params": narrow}], **options
        )
        self.momentum = momentum

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        ours = self.param_groups.pop()
        try:
            super().step()
        finally:
            self.param_groups.append(ours)
        with torch.no_grad():
            for kernel in ours["params"]:
                if kernel.grad is not None:
                    self._update(kernel, kernel.grad, ours["lr"], ours["weight_decay"])
        return loss

    def _update(self, kernel: Tensor, gradient: Tensor, rate: Any, decay: float) -> None:
        state = self.state[kernel]
        if not state:  # AdamW expects a step count in every state that it loads
            state.update(step=kernel.new_zeros(()), velocity=torch.zeros_like(kernel))
        velocity = state["velocity"].lerp_(gradient, 1 - self.momentum)
        ahead = gradient.lerp(velocity, self.momentum).movedim(1, -1)
        update = orthogonalise(matrix := ahead.flatten(1)) * (ADAM_RMS * max(matrix.shape) ** 0.5)
        kernel.sub_(update.reshape(ahead.shape).movedim(-1, 1).add_(kernel, alpha=decay).mul_(rate))


def orthogonalise(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(ROUNDS):
        gram = matrix @ matrix.T
        higher = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, higher, matrix, beta=linear)
    return matrix
