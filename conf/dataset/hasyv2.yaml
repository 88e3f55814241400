# @package _global_
defaults:
  - /augmentation: shift_rotate

dataset:
  name: hasyv2
  size: 32
  channels: 1
  classes: 369
  views: 1
  max_epochs: 200
  typical_epochs: 92
