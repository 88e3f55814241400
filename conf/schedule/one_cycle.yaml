scheduler:
  _target_: torch.optim.lr_scheduler.OneCycleLR
  max_lr: ${optimizer.lr}
  pct_start: 0.25
  anneal_strategy: linear
  cycle_momentum: false
interval: step
length_argument: total_steps
