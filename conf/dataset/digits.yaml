# @package _global_
defaults:
  - /augmentation: shift

dataset:
  name: digits
  size: 32
  views: 1
  max_epochs: 1000
  typical_epochs: 60
