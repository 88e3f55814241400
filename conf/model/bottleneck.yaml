# @package _global_
# Layer 5 has only three filters.
defaults:
  - baseline
  - _self_

model:
  stages:
    - {type: conv, filters: [32, 32]}
    - {type: conv, filters: [3, 64]}
    - {type: conv, filters: [64]}
