# @package _global_
# Layer 13 is much wider.
defaults:
  - baseline
  - _self_

model:
  head:
    filters: [512, 8704]
