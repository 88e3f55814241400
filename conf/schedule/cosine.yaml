scheduler:
  _target_: torch.optim.lr_scheduler.CosineAnnealingLR
interval: step
length_argument: T_max
