_target_: torch.optim.Adamax
lr: 0.002
