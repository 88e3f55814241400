# Two phases, with augmentation and then without.
monitor: val_acc
patience: 10
epochs: ${dataset.max_epochs}
