# @package _global_
# Thoma's Table 14.
defaults:
  - baseline
  - override /pooling: max3x3
  - override /bias: no_head
  - _self_

model:
  stages:
    - {type: conv, filters: [32, 32], extra_filters: 37}
    - {type: conv, filters: [64, 64]}
    - {type: conv, filters: [64]}
