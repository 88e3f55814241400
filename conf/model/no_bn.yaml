# @package _global_
# The baseline without batch norm.
defaults:
  - baseline
  - override /batchnorm: "false"
  - _self_
