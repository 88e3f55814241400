# @package _global_
# One convolution on the 16-pixel maps.
defaults:
  - baseline
  - _self_

model:
  stages:
    - {type: conv, filters: [59, 58]}
    - {type: conv, filters: [64]}
    - {type: conv, filters: [64]}
