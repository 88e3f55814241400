# @package _global_
defaults:
  - /augmentation: affine_hsv

dataset:
  name: gtsrb
  size: 32
  views: 1
  max_epochs: 300
  typical_epochs: 97
