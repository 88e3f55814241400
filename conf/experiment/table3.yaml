# @package _global_
workers: 1  # so that nothing shares the device

hydra:
  sweeper:
    params:
      dataset: cifar10
      model: baseline,densenet40_12
      epochs: 2
      tta: none

experiment:
  title: Speed of the baseline
  source: Thoma 2017, Table 3
  columns: [infer_1_ms, infer_128_ms, sec_per_epoch]
  note: >-
    Where the thesis prints a range of epoch times, this is its midpoint.
  context:
    i7-4930K: {infer_1_ms: 3, infer_128_ms: 244, sec_per_epoch: 231.0}
    i7-4930K, SIMD build: {infer_1_ms: 2, infer_128_ms: 143, sec_per_epoch: 149.0}
    GeForce 940MX: {infer_1_ms: 4, infer_128_ms: 120, sec_per_epoch: 145.6}
    GTX 970: {infer_1_ms: 6, infer_128_ms: 32, sec_per_epoch: 25.65}
    GTX 980: {infer_1_ms: 3, infer_128_ms: 24, sec_per_epoch: 20.8}
    GTX 980 Ti: {infer_1_ms: 5, infer_128_ms: 27, sec_per_epoch: 22.05}
    GTX 1070: {infer_1_ms: 2, infer_128_ms: 15, sec_per_epoch: 14.45}
    Titan Black: {infer_1_ms: 4, infer_128_ms: 25, sec_per_epoch: 28.1}
    Titan Black, SIMD build: {infer_1_ms: 3, infer_128_ms: 22, sec_per_epoch: 24.4}
    DenseNet-40-12 on GeForce 940MX: {infer_1_ms: 27, infer_128_ms: 2403}
