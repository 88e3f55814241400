# @package _global_
hydra:
  sweeper:
    params:
      activation: identity,logistic,logistic_minus,softmax,tanh,softsign,relu,relu_minus,softplus,s2relu,lrelu,prelu,elu
      seed: range(10)

experiment:
  title: Activations on CIFAR-100
  source: Thoma 2017, Table 11
  columns: [train_acc, test_acc, ens_train_acc, ens_test_acc]
  note: >-
    The author's identity network has twelve convolutions, where the baseline and ours have
    eight.
  published:
    identity: {train_acc: 66.25, train_std: 0.77, test_acc: 56.74, test_std: 0.51, ens_train_acc: 68.77, ens_test_acc: 58.78, doubtful: [test_acc]}
    logistic: {train_acc: 51.87, train_std: 3.64, test_acc: 46.54, test_std: 3.22, ens_train_acc: 61.19, ens_test_acc: 54.58}
    logistic_minus: {train_acc: 66.49, train_std: 1.99, test_acc: 57.84, test_std: 1.15, ens_train_acc: 69.04, ens_test_acc: 60.1}
    softmax: {train_acc: 75.22, train_std: 2.41, test_acc: 59.49, test_std: 1.25, ens_train_acc: 78.87, ens_test_acc: 63.06}
    tanh: {train_acc: 67.27, train_std: 2.38, test_acc: 55.7, test_std: 1.44, ens_train_acc: 70.21, ens_test_acc: 58.1}
    softsign: {train_acc: 66.43, train_std: 1.74, test_acc: 55.75, test_std: 0.93, ens_train_acc: 69.78, ens_test_acc: 58.4}
    relu: {train_acc: 78.62, train_std: 2.15, test_acc: 62.18, test_std: 0.99, ens_train_acc: 81.81, ens_test_acc: 64.57}
    relu_minus: {train_acc: 76.01, train_std: 2.31, test_acc: 62.87, test_std: 1.08, ens_train_acc: 78.18, ens_test_acc: 64.81}
    softplus: {train_acc: 66.75, train_std: 2.45, test_acc: 56.68, test_std: 1.32, ens_train_acc: 71.27, ens_test_acc: 60.26}
    s2relu: {train_acc: 63.32, train_std: 1.69, test_acc: 56.99, test_std: 1.14, ens_train_acc: 65.8, ens_test_acc: 59.2}
    lrelu: {train_acc: 74.92, train_std: 2.49, test_acc: 61.86, test_std: 1.23, ens_train_acc: 77.67, ens_test_acc: 64.01}
    prelu: {train_acc: 80.01, train_std: 2.03, test_acc: 62.16, test_std: 0.73, ens_train_acc: 83.5, ens_test_acc: 64.79}
    elu: {train_acc: 76.64, train_std: 1.48, test_acc: 63.38, test_std: 0.55, ens_train_acc: 78.3, ens_test_acc: 64.7}
