# @package _global_
# Layer 11 is wider.
defaults:
  - baseline
  - _self_

model:
  head:
    filters: [1024, 512]
