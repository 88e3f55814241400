# @package _global_
defaults:
  - /optimizer: torch_adam
  - /schedule: constant
  - /stopping: thirty_epochs
  - /regularization: none
  - /tta: none
