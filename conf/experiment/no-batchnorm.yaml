# @package _global_
hydra:
  sweeper:
    params:
      model: baseline,no_bn,no_bn_prime
      seed: range(10)

experiment:
  title: Without batch norm
  source: Thoma 2017, Section 8
  columns: [test_acc, ens_test_acc, epochs, sec_per_epoch]
  published:
    baseline: {test_acc: 63.38, test_std: 0.55, ens_test_acc: 64.7, epochs: 149}
    no_bn: {test_acc: 62.86, test_std: 0.61, ens_test_acc: 63.88, epochs: 178}
    no_bn_prime: {test_acc: 62.87, ens_test_acc: 64.33, epochs: 157.4}
