# @package _global_
# Huang et al., 2016: 40 layers with a growth rate of 12.
defaults:
  - /activation: relu
  - /pooling: average
  - /bias: "false"
  - /batchnorm: "true"
  - /dropout: none
  - /init: he_normal

model:
  kind: stages
  preactivation: true
  stages:
    - {type: conv, filters: [16], pool: 1}
    - {type: dense, layers: 12, growth: 12}
    - {type: dense, layers: 12, growth: 12}
    - {type: dense, layers: 12, growth: 12, transition: false, pool: 1}
  head:
    filters: []
    normalise_logits: false
