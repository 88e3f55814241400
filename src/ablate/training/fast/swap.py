"""Swaps a network's layers for their fast twins."""

import itertools

from numba.core.registry import cpu_target
from torch import nn

from ablate.models.blocks import Unit
from ablate.models.pooling import MaxPool, StochasticPool, WindowPool
from ablate.training.fast.pooling import LARGEST_WINDOW, FastMaxPool, FastStochasticPool
from ablate.training.fast.unit import FusedUnit

FAST_POOLS = {MaxPool: FastMaxPool, StochasticPool: FastStochasticPool}


def preload() -> None:
    """Numba's start-up, which forked workers then need not repeat."""
    cpu_target.target_context.refresh()


def use_fast_layers(network: nn.Module) -> None:
    """In place, for the CPU. The state dict keeps its keys and tensors."""
    for name, layer in network.named_children():
        if isinstance(layer, Unit):
            setattr(network, name, FusedUnit(layer))
        elif isinstance(layer, WindowPool) and layer.window <= LARGEST_WINDOW:
            kind = FAST_POOLS.get(type(layer), type(layer))
            setattr(network, name, kind(layer.window, layer.stride))
        else:
            use_fast_layers(layer)
    if isinstance(network, nn.Sequential):
        for index, (unit, pool) in enumerate(itertools.pairwise(list(network))):
            if isinstance(unit, FusedUnit) and isinstance(pool, FastMaxPool):
                unit.pool, network[index + 1] = pool, nn.Identity()
