# @package _global_
hydra:
  sweeper:
    params:
      model: optimized
      dataset: asirra,cifar10,cifar100,hasyv2,mnist,stl10
      stopping: val_acc,train_loss,typical_epochs
      seed: range(10)

experiment:
  title: Stopping rules
  source: Thoma 2017, Table 18
  columns: [test_acc, ens_test_acc, epochs]
  note: >-
    That Asirra figure repeats the next row's; the author's stored result is 95.62, from three
    models.
  published:
    asirra/val_acc: {ens_test_acc: 93.09}
    asirra/train_loss: {ens_test_acc: 96.01, n: 1, doubtful: [ens_test_acc]}
    asirra/typical_epochs: {ens_test_acc: 96.01}
    cifar10/val_acc: {ens_test_acc: 89.86}
    cifar10/train_loss: {ens_test_acc: 91.75}
    cifar10/typical_epochs: {ens_test_acc: 88.88}
    cifar100/val_acc: {ens_test_acc: 67.03}
    cifar100/train_loss: {ens_test_acc: 71.01}
    cifar100/typical_epochs: {ens_test_acc: 69.08}
    hasyv2/val_acc: {ens_test_acc: 85.92}
    hasyv2/train_loss: {ens_test_acc: 82.89, n: 3}
    hasyv2/typical_epochs: {ens_test_acc: 85.05}
    mnist/val_acc: {ens_test_acc: 99.67}
    mnist/train_loss: {ens_test_acc: 99.64}
    mnist/typical_epochs: {ens_test_acc: 99.57}
    stl10/val_acc: {ens_test_acc: 78.66}
    stl10/train_loss: {ens_test_acc: 83.25}
    stl10/typical_epochs: {ens_test_acc: 78.64}
