# @package _global_
defaults:
  - /augmentation: shift

dataset:
  name: digits
  size: 32
  channels: 1
  classes: 10
  views: 1
  max_epochs: 1000
  typical_epochs: 60
