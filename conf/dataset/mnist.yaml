# @package _global_
defaults:
  - /augmentation: affine

dataset:
  name: mnist
  size: 32
  views: 1
  max_epochs: 1000
  typical_epochs: 41
