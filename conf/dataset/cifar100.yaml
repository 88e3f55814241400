# @package _global_
defaults:
  - /augmentation: shift_flip

dataset:
  name: cifar100
  size: 32
  channels: 3
  classes: 100
  views: 32
  max_epochs: 1000
  typical_epochs: 155
