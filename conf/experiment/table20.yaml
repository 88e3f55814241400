# @package _global_
hydra:
  sweeper:
    params:
      model: optimized
      stopping: train_loss
      regularization: 0.01,0.001,0.0001
      seed: range(10)

experiment:
  title: Epochs under L2 regularisation
  source: Thoma 2017, Table 20
  columns: [epochs_min, epochs_max, epochs]
  note: >-
    That mean is below its own minimum.
  published:
    "0.01": {epochs_min: 457, epochs_max: 503, epochs: 404.6, epochs_std: 37.2, doubtful: [epochs_min, epochs]}
    "0.001": {epochs_min: 516, epochs_max: 649, epochs: 588.4, epochs_std: 41.6}
    "0.0001": {epochs_min: 579, epochs_max: 833, epochs: 696.1, epochs_std: 79.1}
