# @package _global_
defaults:
  - svm
  - _self_

probe:
  kind: linear
