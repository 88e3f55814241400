# @package _global_
hydra:
  sweeper:
    params:
      dataset: mnist
      activation: identity,logistic,softmax,tanh,softsign,relu,softplus,prelu,elu
      seed: range(10)

experiment:
  title: Activations on MNIST
  source: Thoma 2017, Table 13
  columns: [test_acc, ens_test_acc, epochs_min, epochs_max, epochs]
  note: >-
    The author's identity network has twelve convolutions, where the baseline and ours have
    eight.
  published:
    identity: {test_acc: 99.45, test_std: 0.09, ens_test_acc: 99.63, epochs_min: 55, epochs_max: 77, epochs: 62.2, doubtful: [test_acc]}
    logistic: {test_acc: 97.27, test_std: 2.1, ens_test_acc: 99.48, epochs_min: 37, epochs_max: 76, epochs: 54.5}
    softmax: {test_acc: 99.6, test_std: 0.03, ens_test_acc: 99.63, epochs_min: 44, epochs_max: 73, epochs: 55.6}
    tanh: {test_acc: 99.4, test_std: 0.09, ens_test_acc: 99.57, epochs_min: 56, epochs_max: 80, epochs: 67.6}
    softsign: {test_acc: 99.4, test_std: 0.08, ens_test_acc: 99.57, epochs_min: 72, epochs_max: 101, epochs: 84.0}
    relu: {test_acc: 99.62, test_std: 0.04, ens_test_acc: 99.73, epochs_min: 51, epochs_max: 94, epochs: 71.7}
    softplus: {test_acc: 99.52, test_std: 0.05, ens_test_acc: 99.62, epochs_min: 62, epochs_max: 70, epochs: 68.9}
    prelu: {test_acc: 99.57, test_std: 0.07, ens_test_acc: 99.73, epochs_min: 44, epochs_max: 89, epochs: 71.2}
    elu: {test_acc: 99.53, test_std: 0.06, ens_test_acc: 99.58, epochs_min: 45, epochs_max: 111, epochs: 72.5}
