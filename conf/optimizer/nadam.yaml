_target_: torch.optim.NAdam
lr: 0.002
