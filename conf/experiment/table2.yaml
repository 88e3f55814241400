# @package _global_
hydra:
  sweeper:
    params:
      dataset: asirra,cifar10,cifar100,gtsrb,hasyv2,mnist,stl10,svhn
      seed: range(10)

experiment:
  title: The baseline on eight data sets
  source: Thoma 2017, Table 2
  columns: [train_acc, test_acc, ens_train_acc, ens_test_acc]
  note: >-
    The HASYv2 test figures are those of earlier runs, which appear to have been stopped on the
    test set.
  published:
    asirra: {train_acc: 94.22, train_std: 3.49, test_acc: 94.37, test_std: 3.47, ens_train_acc: 97.07, ens_test_acc: 97.37}
    cifar10: {train_acc: 91.23, train_std: 1.1, test_acc: 85.84, test_std: 0.87, ens_train_acc: 92.36, ens_test_acc: 86.75}
    cifar100: {train_acc: 76.64, train_std: 1.48, test_acc: 63.38, test_std: 0.55, ens_train_acc: 78.3, ens_test_acc: 64.7}
    gtsrb: {train_acc: 100.0, train_std: 0.0, test_acc: 99.18, test_std: 0.11, ens_train_acc: 100.0, ens_test_acc: 99.46}
    hasyv2: {train_acc: 89.49, train_std: 0.42, test_acc: 85.35, test_std: 0.1, ens_train_acc: 89.94, ens_test_acc: 86.03, doubtful: [test_acc, test_std, ens_test_acc]}
    mnist: {train_acc: 99.93, train_std: 0.07, test_acc: 99.53, test_std: 0.06, ens_train_acc: 99.99, ens_test_acc: 99.58}
    stl10: {train_acc: 94.12, train_std: 0.87, test_acc: 75.67, test_std: 0.34, ens_train_acc: 96.35, ens_test_acc: 77.62}
    svhn: {train_acc: 99.02, train_std: 0.07, test_acc: 96.28, test_std: 0.1, ens_train_acc: 99.42, ens_test_acc: 97.2}
