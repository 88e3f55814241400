# @package _global_
hydra:
  sweeper:
    params:
      model: baseline,one_conv_at_32,three_convs_at_32,two_convs_at_8,one_conv_at_16,no_conv_at_16
      seed: range(10)

experiment:
  title: Depth against width
  source: Thoma 2017, Section 7
  columns: [test_acc, ens_test_acc, params]
  note: >-
    The stored result for one_conv_at_16 has six models. For it and for two_convs_at_8, the
    ensemble differences in the text do not match the accuracies, which are used here.
  published:
    baseline: {test_acc: 63.38, test_std: 0.55, ens_test_acc: 64.7, params: 944012}
    one_conv_at_32: {params: 944396, test_acc: 61.64, test_std: 1.12, ens_test_acc: 63.18}
    three_convs_at_32: {params: 944132, test_acc: 63.66, test_std: 1.03, ens_test_acc: 64.91}
    two_convs_at_8: {test_acc: 63.09, test_std: 0.7, ens_test_acc: 64.39}
    one_conv_at_16: {test_acc: 62.72, test_std: 0.84, ens_test_acc: 63.88, n: 6}
    no_conv_at_16: {test_acc: 61.21, test_std: 0.51, ens_test_acc: 63.07}
