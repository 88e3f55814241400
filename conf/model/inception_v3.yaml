# @package _global_
defaults:
  - torchvision
  - _self_

model:
  name: inception_v3
  min_size: 75
