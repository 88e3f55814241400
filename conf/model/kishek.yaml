# @package _global_
# Kishek's Section 3.3. Its widths, kernels, strides and leak are inferred: see docs/transfer.md.
defaults:
  - /activation: lrelu_0.2
  - /pooling: max2x2
  - /bias: "true"
  - /batchnorm: "true"
  - /dropout: none
  - /init: glorot_uniform

model:
  kind: stages
  stages:
    - {type: conv, filters: [32, 64, 64], kernel: 5, stride: 2, pool: 1}
  head:
    filters: []
    dense: true
    normalise_logits: false
