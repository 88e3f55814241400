# @package _global_
defaults:
  - /augmentation: affine_hsv

dataset:
  name: gtsrb
  size: 32
  channels: 3
  classes: 43
  views: 1
  max_epochs: 300
  typical_epochs: 97
