# @package _global_
hydra:
  sweeper:
    params:
      dataset: stl10
      activation: identity,logistic,softmax,tanh,softsign,relu,softplus,lrelu,prelu,elu
      seed: range(10)

experiment:
  title: Activations on STL-10
  source: Thoma 2017, appendix Table 3
  columns: [train_acc, test_acc, ens_train_acc, ens_test_acc, epochs]
  note: >-
    The author's identity network has twelve convolutions, where the baseline and ours have
    eight. His leaky-ReLU network has ELU in its first block, and the ELU row repeats the
    optimized model's.
  published:
    identity: {train_acc: 87.49, train_std: 2.5, test_acc: 69.86, test_std: 1.41, ens_train_acc: 89.78, ens_test_acc: 71.9, epochs_min: 51, epochs_max: 65, epochs: 53.4, doubtful: [test_acc]}
    logistic: {train_acc: 45.32, train_std: 14.88, test_acc: 40.85, test_std: 12.56, ens_train_acc: 51.06, ens_test_acc: 45.49, epochs_min: 38, epochs_max: 93, epochs: 74.6}
    softmax: {train_acc: 87.9, train_std: 3.58, test_acc: 67.91, test_std: 2.32, ens_train_acc: 91.51, ens_test_acc: 70.96, epochs_min: 108, epochs_max: 150, epochs: 127.5}
    tanh: {train_acc: 85.38, train_std: 4.04, test_acc: 67.65, test_std: 2.01, ens_train_acc: 90.47, ens_test_acc: 71.29, epochs_min: 48, epochs_max: 92, epochs: 65.2}
    softsign: {train_acc: 88.57, train_std: 4.0, test_acc: 69.32, test_std: 1.68, ens_train_acc: 93.04, ens_test_acc: 72.4, epochs_min: 55, epochs_max: 117, epochs: 83.2}
    relu: {train_acc: 94.35, train_std: 3.38, test_acc: 71.01, test_std: 1.63, ens_train_acc: 98.2, ens_test_acc: 74.85, epochs_min: 52, epochs_max: 98, epochs: 75.5}
    softplus: {train_acc: 83.03, train_std: 2.07, test_acc: 68.28, test_std: 1.74, ens_train_acc: 93.04, ens_test_acc: 75.99, epochs_min: 56, epochs_max: 89, epochs: 68.9}
    lrelu: {train_acc: 93.83, train_std: 3.89, test_acc: 74.66, test_std: 2.11, ens_train_acc: 97.56, ens_test_acc: 78.08, epochs_min: 52, epochs_max: 120, epochs: 80.1, doubtful: [test_acc]}
    prelu: {train_acc: 95.53, train_std: 1.92, test_acc: 71.69, test_std: 1.37, ens_train_acc: 98.17, ens_test_acc: 74.69, epochs_min: 59, epochs_max: 101, epochs: 78.8}
    elu: {train_acc: 95.42, train_std: 3.57, test_acc: 75.09, test_std: 2.39, ens_train_acc: 98.54, ens_test_acc: 78.66, epochs_min: 66, epochs_max: 72, epochs: 67.2, doubtful: [test_acc, ens_test_acc]}
