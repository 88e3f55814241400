_target_: torch.nn.ELU
alpha: 1.0
