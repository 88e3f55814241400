# @package _global_
defaults:
  - /augmentation: shift_flip

dataset:
  name: asirra
  size: 128
  crop: true
  channels: 3
  classes: 2
  views: 32
  max_epochs: 1000
  typical_epochs: 60
