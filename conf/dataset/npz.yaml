# @package _global_
defaults:
  - /augmentation: shift

dataset:
  name: npz
  path: ???
  size: 32
  crop: false
  views: 1
  max_epochs: 1000
  typical_epochs: 100
