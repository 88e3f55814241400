# @package _global_
defaults:
  - torchvision
  - _self_

model:
  name: resnet50
