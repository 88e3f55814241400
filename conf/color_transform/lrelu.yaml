filters: [10, 3]
activation:
  _target_: torch.nn.LeakyReLU
  negative_slope: 0.3
