# @package _global_
# Your own network, or LightningModule: model._target_=mine.net
defaults:
  - /activation: native
  - /pooling: native
  - /bias: native
  - /batchnorm: native
  - /dropout: native
  - /init: native

model:
  kind: custom
  _target_: ???
