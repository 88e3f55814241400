# @package _global_
defaults:
  - /optimizer: adamw
  - /schedule: one_cycle
  - /stopping: short
  - /regularization: none
  - /tta: flip
