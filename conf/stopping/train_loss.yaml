# @package _global_
validation: merged
stopping:
  monitor: train_loss
  patience: 10
  epochs: ${dataset.max_epochs}
