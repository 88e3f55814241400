# @package _global_
# No batch norm, and a filter more in four layers to make up for its parameters.
defaults:
  - baseline
  - override /batchnorm: "false"
  - _self_

model:
  stages:
    - {type: conv, filters: [33, 33]}
    - {type: conv, filters: [65, 65]}
    - {type: conv, filters: [64]}
