_target_: torch.optim.Adadelta
lr: 1.0
