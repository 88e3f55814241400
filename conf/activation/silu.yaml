_target_: torch.nn.SiLU
