# @package _global_
# Layer 9 is much wider.
defaults:
  - baseline
  - _self_

model:
  stages:
    - {type: conv, filters: [32, 32]}
    - {type: conv, filters: [64, 64]}
    - {type: conv, filters: [974]}
