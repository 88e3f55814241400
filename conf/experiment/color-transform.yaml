# @package _global_
hydra:
  sweeper:
    params:
      color_transform: false,true
      seed: range(10)

experiment:
  title: A learned colour transformation
  source: Thoma 2017, Section 11
  columns: [test_acc, ens_test_acc, sec_per_epoch]
  note: >-
    The author's code has 3×3 kernels and one more convolution, and scores the best checkpoints.
    Ours follows his text.
  published:
    "false": {test_acc: 63.38, test_std: 0.55, ens_test_acc: 64.7}
    "true": {test_acc: 63.31, test_std: 1.37, ens_test_acc: 64.77, doubtful: [test_acc]}
