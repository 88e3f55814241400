# @package _global_
hydra:
  sweeper:
    params:
      dataset: hasyv2
      activation: identity,logistic,softmax,tanh,softsign,relu,softplus,lrelu,prelu,elu
      seed: range(10)

experiment:
  title: Activations on HASYv2
  source: Thoma 2017, appendix Table 2
  columns: [train_acc, test_acc, ens_train_acc, ens_test_acc, epochs]
  note: >-
    The author's identity network has twelve convolutions, where the baseline and ours have
    eight. The ELU figures appear to come from runs that were stopped on the test set.
  published:
    identity: {train_acc: 87.92, train_std: 0.4, test_acc: 84.69, test_std: 0.08, ens_train_acc: 88.59, ens_test_acc: 85.43, epochs_min: 92, epochs_max: 140, epochs: 114.5, doubtful: [test_acc]}
    logistic: {train_acc: 81.46, train_std: 5.08, test_acc: 79.67, test_std: 4.85, ens_train_acc: 86.38, ens_test_acc: 84.6, epochs_min: 58, epochs_max: 91, epochs: 77.3}
    softmax: {train_acc: 88.19, train_std: 0.31, test_acc: 84.7, test_std: 0.15, ens_train_acc: 88.69, ens_test_acc: 85.43, epochs_min: 124, epochs_max: 171, epochs: 145.8}
    tanh: {train_acc: 88.41, train_std: 0.36, test_acc: 84.46, test_std: 0.27, ens_train_acc: 89.24, ens_test_acc: 85.45, epochs_min: 89, epochs_max: 123, epochs: 108.7}
    softsign: {train_acc: 88.0, train_std: 0.47, test_acc: 84.46, test_std: 0.23, ens_train_acc: 88.77, ens_test_acc: 85.33, epochs_min: 77, epochs_max: 119, epochs: 104.1}
    relu: {train_acc: 88.93, train_std: 0.46, test_acc: 85.35, test_std: 0.21, ens_train_acc: 89.35, ens_test_acc: 85.95, epochs_min: 96, epochs_max: 132, epochs: 102.8}
    softplus: {train_acc: 88.42, train_std: 0.29, test_acc: 85.16, test_std: 0.15, ens_train_acc: 88.9, ens_test_acc: 85.73, epochs_min: 108, epochs_max: 143, epochs: 121.0}
    lrelu: {train_acc: 88.61, train_std: 0.41, test_acc: 85.21, test_std: 0.05, ens_train_acc: 89.07, ens_test_acc: 85.83, epochs_min: 87, epochs_max: 117, epochs: 104.5}
    prelu: {train_acc: 89.62, train_std: 0.41, test_acc: 85.35, test_std: 0.17, ens_train_acc: 90.1, ens_test_acc: 86.01, epochs_min: 85, epochs_max: 111, epochs: 100.5}
    elu: {train_acc: 89.49, train_std: 0.42, test_acc: 85.35, test_std: 0.1, ens_train_acc: 89.94, ens_test_acc: 86.03, epochs_min: 73, epochs_max: 113, epochs: 92.4, doubtful: [test_acc]}
