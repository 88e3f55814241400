# @package _global_
# No convolution on the 16-pixel maps.
defaults:
  - baseline
  - _self_

model:
  stages:
    - {type: conv, filters: [78, 78], pool: 4}
    - {type: conv, filters: [64]}
