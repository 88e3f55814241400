"""The processes that share one run under DDP. A run on one device is the only rank of its group."""

import os
import sys
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed, nn

from ablate.spec.placement import Placement
from ablate.tasks.images.models.blocks import BatchNorm


@dataclass(frozen=True)
class Ranks:
    index: int = 0
    count: int = 1

    @classmethod
    def of(cls, placement: Placement) -> "Ranks":
        return cls(placement.rank, len(placement.group) or 1)

    @property
    def leads(self) -> bool:
        """The lead alone holds the run's claim and writes to the store."""
        return self.index == 0

    def share(self, batch: Tensor) -> Tensor:
        return batch.tensor_split(self.count)[self.index] if self.count > 1 else batch

    def sum(self, tensor: Tensor) -> Tensor:
        return _SumOverRanks.apply(tensor) if self.count > 1 else tensor

    def from_lead(self, value: Any) -> Any:
        values = [value]
        if self.count > 1:
            distributed.broadcast_object_list(values)
        return values[0]


def join_group(placement: Placement, meeting_file: str) -> None:
    """Lightning then finds the group made, and starts no process of its own."""
    os.environ["LOCAL_RANK"] = str(placement.rank)
    for variable in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):  # all ranks are on this machine
        os.environ.setdefault(variable, "lo0" if sys.platform == "darwin" else "lo")
    on_gpus = placement.device != "cpu"
    if on_gpus:
        torch.cuda.set_device(placement.device)
    store = distributed.FileStore(meeting_file, len(placement.group))
    distributed.init_process_group(
        "nccl" if on_gpus else "gloo",
        store=store,
        rank=placement.rank,
        world_size=len(placement.group),
    )


def synchronise_batch_norm(network: nn.Module) -> None:
    for name, module in list(network.named_modules()):
        if isinstance(module, BatchNorm):
            network.set_submodule(name, SynchronisedBatchNorm(len(module.weight)))


class SynchronisedBatchNorm(BatchNorm):
    """torch's own works only on GPUs, and keeps other running statistics than the thesis's."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return super().forward(x)
        values = x.float().movedim(1, -1)
        own_count = values.new_full((1,), x.numel() // x.shape[1])
        totals = _SumOverRanks.apply(torch.cat([values.sum((0, 1, 2)), own_count]))
        mean = totals[:-1] / totals[-1]
        centred = values - mean
        var = _SumOverRanks.apply(centred.square().sum((0, 1, 2))) / totals[-1]
        self.track(mean.detach(), var.detach())
        y = centred * (self.weight * (var + self.eps).rsqrt()) + self.bias
        return y.movedim(-1, 1).to(x.dtype)


class _SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        distributed.all_reduce(total := tensor.clone(memory_format=torch.contiguous_format))
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:  # type: ignore[override]
        return _SumOverRanks.apply(gradient)
