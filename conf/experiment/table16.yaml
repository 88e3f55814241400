# @package _global_
workers: 1  # so that nothing shares the device

hydra:
  sweeper:
    params:
      dataset: cifar10
      model: optimized
      epochs: 2
      tta: none

experiment:
  title: Speed of the optimized model
  source: Thoma 2017, Table 16
  columns: [infer_1_ms, infer_128_ms, sec_per_epoch]
  context:
    i7-4930K: {infer_1_ms: 5, infer_128_ms: 432, sec_per_epoch: 386}
    i7-4930K, SIMD build: {infer_1_ms: 4, infer_128_ms: 307, sec_per_epoch: 315}
    GeForce 940MX: {infer_1_ms: 4, infer_128_ms: 205, sec_per_epoch: 192}
    GTX 970: {infer_1_ms: 6, infer_128_ms: 41, sec_per_epoch: 35}
    GTX 980: {infer_1_ms: 3, infer_128_ms: 35, sec_per_epoch: 27}
    GTX 980 Ti: {infer_1_ms: 6, infer_128_ms: 36, sec_per_epoch: 26}
    GTX 1070: {infer_1_ms: 2, infer_128_ms: 24, sec_per_epoch: 21}
    Titan Black: {infer_1_ms: 4, infer_128_ms: 46, sec_per_epoch: 43}
