_target_: torch.optim.Rprop
lr: 0.001
