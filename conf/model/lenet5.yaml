# @package _global_
# LeCun et al., 1998, with full connections and plain average pooling.
defaults:
  - /activation: tanh
  - /pooling: average
  - /bias: "true"
  - /batchnorm: "false"
  - /dropout: none
  - /init: glorot_uniform

model:
  kind: stages
  stages:
    - {type: conv, filters: [6], kernel: 5, padding: valid}
    - {type: conv, filters: [16], kernel: 5, padding: valid}
  head:
    filters: [120, 84]
    kernel: 5
