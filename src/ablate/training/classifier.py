"""A network on its device, in its precision."""

from typing import Self

import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from ablate.errors import UserError
from ablate.models.build import build_network
from ablate.spec.network import CustomModel
from ablate.spec.run import RunSpec
from ablate.spec.settings import Placement
from ablate.training.fast.swap import use_fast_layers
from ablate.training.fine_tuning import freeze
from ablate.training.randomness import seed_defaults, stream_seed
from ablate.training.ranks import synchronise_batch_norm

# A user's LightningModule brings its own. Any other value than the default would be ignored.
LEFT_TO_A_LIGHTNING_MODULE = {
    "optimizer": {"_target_": "ablate.training.optimizers.KerasAdam", "lr": 1e-4},
    "regularization": {"kind": "l2", "strength": 1e-4},
    **dict.fromkeys(("schedule", "label_smoothing", "loss", "color_transform")),
}


class Classifier(nn.Module):
    def __init__(self, spec: RunSpec, placement: Placement) -> None:
        super().__init__()
        seed_defaults(stream_seed(spec.seed, "init"))
        self.network = build_network(spec)
        self.classes = spec.outputs
        self.frozen: list[nn.Module] = []
        self.bf16 = spec.precision == "bf16"
        for key, default in LEFT_TO_A_LIGHTNING_MODULE.items():
            if self.own_module is not None and spec.plain().get(key) != default:
                raise UserError(
                    f"{key} does not reach a LightningModule, which has its own training step and "
                    "optimiser. Give it an argument, and set that with +model.NAME="
                )
        if placement.group:
            synchronise_batch_norm(self.network)
        self.network.to(placement.device)
        self._use_layout(torch.channels_last)
        is_custom = isinstance(spec.model, CustomModel)
        if is_custom and not self._works(spec, placement):
            self._use_layout(torch.contiguous_format)  # `x.view(...)` in a model needs this
        paths = {
            "bf16": self.bf16,
            "channels_last": self.layout == torch.channels_last,
            "fused_layers": placement.fast_path and placement.device == "cpu" and not is_custom,
        }
        self.fast_paths = [name for name, is_used in paths.items() if is_used]
        if paths["fused_layers"]:
            use_fast_layers(self.network)
        self.frozen = freeze(self.network, spec.frozen) if spec.frozen else []
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self.frozen:  # or its batch statistics would go on changing
            layer.eval()
        return self

    @property
    def own_module(self) -> pl.LightningModule | None:
        last = self.network[-1]
        return last if isinstance(last, pl.LightningModule) else None

    def forward(self, pixels: Tensor) -> Tensor:
        """float32 logits."""
        with torch.autocast(pixels.device.type, torch.bfloat16, enabled=self.bf16):
            return self.network(self.laid_out(pixels)).float()

    def laid_out(self, pixels: Tensor) -> Tensor:
        if self.layout == torch.channels_last:
            return pixels.contiguous(memory_format=self.layout)
        # A grey image passes for contiguous as it is, yet a convolution keeps it channels-last.
        return pixels.clone(memory_format=self.layout)

    def _use_layout(self, layout: torch.memory_format) -> None:
        self.layout = layout
        for parameter in self.network.parameters():
            if parameter.dim() == 4:
                parameter.data = torch.empty_like(parameter, memory_format=layout).copy_(
                    parameter.data
                )

    def _works(self, spec: RunSpec, placement: Placement) -> bool:
        data = spec.dataset
        pixels = torch.zeros(2, data.size, data.size, data.channels, device=placement.device)
        try:
            self.eval()(pixels.permute(0, 3, 1, 2)).sum().backward()
        except RuntimeError:
            return False
        finally:
            self.train().zero_grad()
        return True
