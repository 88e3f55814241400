# @package _global_
# Layer 11 is much wider.
defaults:
  - baseline
  - _self_

model:
  head:
    filters: [3786, 512]
