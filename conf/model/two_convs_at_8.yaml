# @package _global_
# A second convolution on the 8-pixel maps, paid for by layer 11.
defaults:
  - baseline
  - _self_

model:
  stages:
    - {type: conv, filters: [32, 32]}
    - {type: conv, filters: [64, 64]}
    - {type: conv, filters: [64, 64]}
  head:
    filters: [488, 512]
