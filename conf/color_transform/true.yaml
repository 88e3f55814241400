# Two 1×1 convolutions ahead of the network.
filters: [10, 3]
activation:
  _target_: torch.nn.ELU
