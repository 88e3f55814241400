# @package _global_
hydra:
  sweeper:
    params:
      pooling: max2x2,max3x3
      seed: range(10)

experiment:
  title: Overlapping max pooling
  source: Thoma 2017, Section 12
  columns: [test_acc, ens_test_acc, sec_per_epoch]
  published:
    max2x2: {test_acc: 63.38, test_std: 0.55, ens_test_acc: 64.7}
    max3x3: {test_acc: 63.32, test_std: 0.57, ens_test_acc: 65.15}
