"""A network on its device, in its precision."""

import torch
from torch import Tensor, nn

from ablate.models.build import build_network
from ablate.spec.run import RunSpec
from ablate.spec.settings import Placement
from ablate.training.fast.swap import use_fast_layers
from ablate.training.randomness import stream_seed
from ablate.training.ranks import synchronise_batch_norm


class Classifier(nn.Module):
    def __init__(self, spec: RunSpec, placement: Placement) -> None:
        super().__init__()
        torch.manual_seed(stream_seed(spec.seed, "init"))
        self.network = build_network(spec)
        if placement.group:
            synchronise_batch_norm(self.network)
        self.network.to(placement.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.classes = spec.dataset.classes
        self.bf16 = spec.precision == "bf16"
        self.fast_paths = ["channels_last", *(["bf16"] if self.bf16 else [])]
        if placement.fast_path and placement.device == "cpu":
            use_fast_layers(self.network)
            self.fast_paths.append("fused_layers")

    def forward(self, pixels: Tensor) -> Tensor:
        """float32 logits."""
        with torch.autocast(pixels.device.type, torch.bfloat16, enabled=self.bf16):
            return self.network(pixels).float()
