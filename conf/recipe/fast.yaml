# @package _global_
defaults:
  - /optimizer: muon
  - /schedule: one_cycle
  - /stopping: short
  - /regularization: none
  - /tta: flip
