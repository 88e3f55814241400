# @package _global_
defaults:
  - /augmentation: shift_flip

dataset:
  name: stl10
  size: 96
  channels: 3
  classes: 10
  views: 32
  max_epochs: 1000
  typical_epochs: 116
