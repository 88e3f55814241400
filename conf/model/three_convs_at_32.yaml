# @package _global_
# Three narrower convolutions on the 32-pixel maps.
defaults:
  - baseline
  - _self_

model:
  stages:
    - {type: conv, filters: [27, 27, 26]}
    - {type: conv, filters: [64, 64]}
    - {type: conv, filters: [64]}
