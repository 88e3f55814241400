"""Optimisers and learning-rate schedules."""

import inspect
import math
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler

from ablate.models.build import kernels
from ablate.spec.base import Component
from ablate.spec.run import Schedule


class KerasAdam(torch.optim.Adam):
    """Adam as in Keras 2.0, which adds epsilon before it corrects the bias."""

    def __init__(self, params: Any, fused: bool | None = None, **options: Any) -> None:
        super().__init__(params, fused=fused, **options)
        for group in self.param_groups:
            group.update(keras_eps=group["eps"], updates=0)
        self.register_step_pre_hook(_rescale_epsilon)


def _rescale_epsilon(optimizer: Optimizer, *_: Any) -> None:
    for group in optimizer.param_groups:
        group["updates"] += 1
        group["eps"] = group["keras_eps"] / math.sqrt(1 - group["betas"][1] ** group["updates"])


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
