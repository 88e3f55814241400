# @package _global_
# The baseline with aggregation blocks.
defaults:
  - baseline
  - _self_

model:
  stages:
    - {type: conv, filters: [32, 32]}
    - {type: aggregation, cardinality: 16, group_filters: 4}
    - {type: aggregation, cardinality: 16, group_filters: 4}
