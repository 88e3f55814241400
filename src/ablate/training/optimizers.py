"""Optimisers and learning-rate schedules."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.adam import adam
from torch.optim.lr_scheduler import LambdaLR, LRScheduler

from ablate.models.build import kernels
from ablate.spec.base import Component
from ablate.spec.run import Schedule


class KerasAdam(torch.optim.Adam):
    """Adam as in Keras 2.0, which adds epsilon before it corrects the bias.

    That is torch's step without its bias correction, at a corrected learning rate. The rate is
    worked out from tensors, so a CUDA graph can replay the step.
    """

    def __init__(self, params: Any, fused: bool | None = None, **options: Any) -> None:
        super().__init__(params, fused=fused, **options)
        device = self.param_groups[0]["params"][0].device if fused else None
        self.long_past_correction = torch.full((), 1e9, device=device)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                self._update(group)
        return loss

    def _update(self, group: dict[str, Any]) -> None:
        tensors: list[list[Tensor]] = [[], [], [], [], []]
        steps: list[Tensor] = []
        self._init_group(group, *tensors, steps)  # type: ignore[call-arg, misc]
        if not steps:
            return
        torch._foreach_add_(steps, 1)
        (beta1, beta2), step = group["betas"], steps[0].double()
        rate = group["lr"] * (1 - beta2**step).sqrt() / (1 - beta1**step)
        adam(  # type: ignore[misc]
            *tensors,  # type: ignore[arg-type]
            [self.long_past_correction] * len(steps),  # type: ignore[arg-type]
            **{key: group[key] for key in ("fused", "amsgrad", "weight_decay", "maximize")},
            beta1=beta1,
            beta2=beta2,
            lr=rate.float() if group["fused"] else float(rate),
            eps=self.defaults["eps"],
        )


def power_schedule(optimizer: Optimizer, rate: float, power: float) -> LRScheduler:
    return LambdaLR(optimizer, lambda step: (1 + rate * step) ** -power)


def build_optimizer(spec: Component, network: nn.Module) -> Optimizer:
    groups: list[dict[str, Any]] = [{"params": list(network.parameters())}]
    if spec.options.get("weight_decay"):
        decayed = kernels(network)
        decayed_ids = set(map(id, decayed))
        others = [p for p in network.parameters() if id(p) not in decayed_ids]
        groups = [{"params": decayed}, {"params": others, "weight_decay": 0.0}]
    # Only for Adam is the fused step both a gain and available on every device.
    target = spec.resolve()
    fuses = inspect.isclass(target) and issubclass(target, torch.optim.Adam)
    return spec.build(groups, **({"fused": True} if fuses and "fused" not in spec.options else {}))


def build_scheduler(spec: Schedule, optimizer: Optimizer, steps: int) -> LRScheduler:
    length = {spec.length_argument: steps} if spec.length_argument else {}
    return spec.scheduler.build(optimizer, **length)
