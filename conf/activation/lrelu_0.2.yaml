_target_: torch.nn.LeakyReLU
negative_slope: 0.2
