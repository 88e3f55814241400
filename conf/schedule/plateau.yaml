# The thesis's performance scheduling, on validation accuracy.
scheduler:
  _target_: torch.optim.lr_scheduler.ReduceLROnPlateau
  mode: max
  factor: 0.5
  patience: 4
interval: plateau
