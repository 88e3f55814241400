"""Activations that misbehave once a run is under way, after its rehearsal has passed."""

import os
import signal
from pathlib import Path

import torch
from torch import nn


class Troublesome(nn.Module):
    def __init__(self, trouble="none", marker=""):
        super().__init__()
        self.trouble, self.marker, self.calls = trouble, marker, 0
        self.register_buffer("unfusable", torch.zeros(()))

    def forward(self, x):
        self.calls += self.training and os.environ.get("LOCAL_RANK", "1") == "1"  # one rank only
        if self.calls == 25 and not (self.marker and Path(self.marker).exists()):
            if self.marker:
                Path(self.marker).touch()
            if self.trouble == "raise":
                raise RuntimeError("planted fault")
            if self.trouble == "die":
                os.kill(os.getpid(), signal.SIGKILL)
        return torch.relu(x)
