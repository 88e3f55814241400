# @package _global_
defaults:
  - /augmentation: none

dataset:
  name: svhn
  size: 32
  channels: 3
  classes: 10
  views: 1
  max_epochs: 300
  typical_epochs: 45
