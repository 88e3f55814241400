# @package _global_
# Any classifier that torchvision.models.list_models() names, without pretrained weights.
defaults:
  - /activation: native
  - /pooling: native
  - /bias: native
  - /batchnorm: native
  - /dropout: native
  - /init: native

model:
  kind: torchvision
  name: ???
  min_size: null
