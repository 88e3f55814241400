# @package _global_
hydra:
  sweeper:
    params:
      model: baseline,bottleneck
      seed: range(10)

experiment:
  title: A bottleneck of three filters
  source: Thoma 2017, Section 6
  columns: [test_acc, ens_test_acc, params, epochs]
  note: >-
    The thesis gives no accuracy for the bottleneck, only its weight updates.
  published:
    baseline: {test_acc: 63.38, test_std: 0.55, ens_test_acc: 64.7}
