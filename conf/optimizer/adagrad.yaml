_target_: torch.optim.Adagrad
lr: 0.01
