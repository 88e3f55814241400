# @package _global_
hydra:
  sweeper:
    params:
      model: optimized
      stopping: train_loss
      regularization: 0.01,0.001,0.0001
      seed: range(10)

experiment:
  title: L2 regularisation
  source: Thoma 2017, Table 19
  columns: [train_acc, test_acc, ens_train_acc, ens_test_acc]
  note: >-
    The row for 0.0001 was stopped on validation accuracy, unlike the others. Stopped on
    training loss, its ensemble reached 71.01 (Table 18).
  published:
    "0.01": {train_acc: 73.83, train_std: 1.78, test_acc: 58.94, test_std: 1.33, ens_train_acc: 87.78, ens_test_acc: 69.98}
    "0.001": {train_acc: 82.86, train_std: 0.89, test_acc: 63.03, test_std: 0.67, ens_train_acc: 91.86, ens_test_acc: 71.02}
    "0.0001": {train_acc: 77.96, train_std: 2.18, test_acc: 64.42, test_std: 0.73, ens_train_acc: 81.44, ens_test_acc: 67.03, doubtful: [test_acc, ens_test_acc]}
