# @package _global_
hydra:
  sweeper:
    params:
      model: optimized
      dataset: asirra,cifar10,cifar100,gtsrb,hasyv2,mnist,stl10,svhn
      seed: range(10)

experiment:
  title: The optimized model on eight data sets
  source: Thoma 2017, Table 15
  columns: [train_acc, test_acc, ens_train_acc, ens_test_acc]
  published:
    asirra: {train_acc: 95.83, train_std: 4.7, test_acc: 90.75, test_std: 4.73, ens_train_acc: 98.78, ens_test_acc: 93.09}
    cifar10: {train_acc: 94.58, train_std: 0.7, test_acc: 87.92, test_std: 0.46, ens_train_acc: 96.47, ens_test_acc: 89.86}
    cifar100: {train_acc: 77.96, train_std: 2.18, test_acc: 64.42, test_std: 0.73, ens_train_acc: 81.44, ens_test_acc: 67.03}
    gtsrb: {train_acc: 100.0, train_std: 0.0, test_acc: 99.28, test_std: 0.1, ens_train_acc: 100.0, ens_test_acc: 99.51}
    hasyv2: {train_acc: 88.79, train_std: 0.45, test_acc: 85.36, test_std: 0.15, ens_train_acc: 89.36, ens_test_acc: 85.92}
    mnist: {train_acc: 99.88, train_std: 0.1, test_acc: 99.48, test_std: 0.13, ens_train_acc: 99.99, ens_test_acc: 99.67}
    stl10: {train_acc: 95.43, train_std: 3.57, test_acc: 75.09, test_std: 2.39, ens_train_acc: 98.54, ens_test_acc: 78.66}
    svhn: {train_acc: 99.08, train_std: 0.07, test_acc: 96.37, test_std: 0.12, ens_train_acc: 99.5, ens_test_acc: 97.47}
