_target_: ablate.training.optimizers.KerasAdam
lr: 0.0001
