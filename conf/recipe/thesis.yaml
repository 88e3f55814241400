# @package _global_
defaults:
  - /optimizer: adam
  - /schedule: constant
  - /stopping: val_acc
  - /regularization: "0.0001"
  - /tta: thesis
