# @package _global_
# Thoma's Table 1.
defaults:
  - /activation: elu
  - /pooling: max2x2
  - /bias: "true"
  - /batchnorm: "true"
  - /dropout: "0.5"
  - /init: he_uniform

model:
  kind: stages
  larger_input_filters: [32, 32]
  stages:
    - {type: conv, filters: [32, 32]}
    - {type: conv, filters: [64, 64]}
    - {type: conv, filters: [64]}
  head:
    filters: [512, 512]
    kernel: 4
