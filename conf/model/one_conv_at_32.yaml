# @package _global_
# One wider convolution on the 32-pixel maps.
defaults:
  - baseline
  - _self_

model:
  stages:
    - {type: conv, filters: [48]}
    - {type: conv, filters: [64, 64]}
    - {type: conv, filters: [64]}
