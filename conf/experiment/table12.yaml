# @package _global_
hydra:
  sweeper:
    params:
      activation: identity,logistic,logistic_minus,softmax,tanh,softsign,relu,softplus,s2relu,lrelu,prelu,elu
      seed: range(10)

experiment:
  title: Speed of the activations
  source: Thoma 2017, Table 12
  columns: [infer_1_ms, infer_128_ms, sec_per_epoch, epochs_min, epochs_max, total_sec]
  note: >-
    The author's identity network has twelve convolutions, where the baseline and ours have
    eight. The logistic total is below its fewest epochs times its time per epoch. Published
    timings are from a GTX 970.
  published:
    identity: {infer_1_ms: 8, infer_128_ms: 42, sec_per_epoch: 31, epochs_min: 108, epochs_max: 148, total_sec: 3629, doubtful: [sec_per_epoch]}
    logistic: {infer_1_ms: 6, infer_128_ms: 31, sec_per_epoch: 24, epochs_min: 101, epochs_max: 167, total_sec: 2234, doubtful: [total_sec]}
    logistic_minus: {infer_1_ms: 6, infer_128_ms: 31, sec_per_epoch: 22, epochs_min: 133, epochs_max: 255, total_sec: 3421}
    softmax: {infer_1_ms: 7, infer_128_ms: 37, sec_per_epoch: 33, epochs_min: 127, epochs_max: 248, total_sec: 5250}
    tanh: {infer_1_ms: 6, infer_128_ms: 31, sec_per_epoch: 23, epochs_min: 125, epochs_max: 211, total_sec: 3141}
    softsign: {infer_1_ms: 6, infer_128_ms: 31, sec_per_epoch: 23, epochs_min: 122, epochs_max: 205, total_sec: 3505}
    relu: {infer_1_ms: 6, infer_128_ms: 31, sec_per_epoch: 23, epochs_min: 118, epochs_max: 192, total_sec: 3449}
    softplus: {infer_1_ms: 6, infer_128_ms: 31, sec_per_epoch: 24, epochs_min: 101, epochs_max: 165, total_sec: 2718}
    s2relu: {infer_1_ms: 5, infer_128_ms: 32, sec_per_epoch: 26, epochs_min: 108, epochs_max: 209, total_sec: 3231}
    lrelu: {infer_1_ms: 7, infer_128_ms: 34, sec_per_epoch: 25, epochs_min: 109, epochs_max: 198, total_sec: 3388}
    prelu: {infer_1_ms: 7, infer_128_ms: 34, sec_per_epoch: 28, epochs_min: 131, epochs_max: 215, total_sec: 3970}
    elu: {infer_1_ms: 6, infer_128_ms: 31, sec_per_epoch: 23, epochs_min: 146, epochs_max: 232, total_sec: 3692}
