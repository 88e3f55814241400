# @package _global_
# The baseline with residual blocks.
defaults:
  - baseline
  - _self_

model:
  stages:
    - {type: conv, filters: [32], pool: 1}
    - {type: residual, filters: 32}
    - {type: residual, filters: 64}
    - {type: residual, filters: 64}
