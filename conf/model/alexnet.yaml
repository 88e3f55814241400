# @package _global_
defaults:
  - torchvision
  - _self_

model:
  name: alexnet
  min_size: 63
