"""How far each layer's weights move in an epoch."""

from typing import Any

import torch
from torch import nn

from ablate.models.build import weighted_layers


class WeightUpdates:
    def __init__(self, network: nn.Module) -> None:
        self.layers = weighted_layers(network)
        self.epochs: list[tuple[int, list[list[float]]]] = []
        """Each epoch's number, and each layer's sum and maximum of the absolute changes."""

    @torch.no_grad()
    def start_epoch(self) -> None:
        self.before = [layer.weight.clone() for layer in self.layers.values()]

    @torch.no_grad()
    def finish_epoch(self, epoch: int) -> None:
        pairs = zip(self.before, self.layers.values(), strict=True)
        changes = [before.sub_(layer.weight).abs_() for before, layer in pairs]
        if figures := [torch.stack([change.sum(), change.amax()]) for change in changes]:
            self.epochs.append((epoch, torch.stack(figures).tolist()))

    def rows(self) -> list[dict[str, Any]]:
        sizes = {name: layer.weight.numel() for name, layer in self.layers.items()}
        return [
            {"epoch": epoch, "layer": name, "mean": total / sizes[name], "max": most, "sum": total}
            for epoch, figures in self.epochs
            for name, (total, most) in zip(sizes, figures, strict=True)
        ]
