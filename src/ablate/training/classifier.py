"""A network on its device, in its precision."""

import torch
from torch import Tensor, nn

from ablate.models.build import build_network
from ablate.spec.run import RunSpec
from ablate.training.fast.swap import use_fast_layers
from ablate.training.randomness import stream_seed


class Classifier(nn.Module):
    def __init__(self, spec: RunSpec, device: torch.device, fast_path: bool) -> None:
        super().__init__()
        torch.manual_seed(stream_seed(spec.seed, "init"))
        self.network = build_network(spec)
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.bf16 = spec.precision == "bf16"
        self.fast_paths = ["channels_last", *(["bf16"] if self.bf16 else [])]
        if fast_path and device.type == "cpu":
            use_fast_layers(self.network)
            self.fast_paths.append("fused_layers")

    def forward(self, pixels: Tensor) -> Tensor:
        """float32 logits."""
        with torch.autocast(pixels.device.type, torch.bfloat16, enabled=self.bf16):
            return self.network(pixels).float()
