# @package _global_
hydra:
  sweeper:
    params:
      bias: true,no_head
      seed: range(10)

experiment:
  title: Without bias in the last three layers
  source: Thoma 2017, Section 10
  columns: [test_acc, ens_test_acc]
  published:
    "true": {test_acc: 63.38, test_std: 0.55, ens_test_acc: 64.7}
    no_head: {test_acc: 63.74, ens_test_acc: 65.13}
