# @package _global_
experiment:
  title: Layers, parameters, FLOPs and memory
  kind: layers
