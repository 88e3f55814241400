# @package _global_
defaults:
  - /augmentation: shift_flip

dataset:
  name: cifar10
  size: 32
  channels: 3
  classes: 10
  views: 32
  max_epochs: 1000
  typical_epochs: 84
