# A tenth every 50 epochs.
scheduler:
  _target_: torch.optim.lr_scheduler.ExponentialLR
  gamma: 0.955
interval: epoch
