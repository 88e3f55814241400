# @package _global_
# All 70,000 images at their own size, split anew as in Kishek's Section 3.1.
defaults:
  - /augmentation: none

dataset:
  name: mnist
  size: 28
  channels: 1
  classes: 10
  resplit: [55000, 5000, 10000]
  views: 1
  max_epochs: 1000
  typical_epochs: 30
