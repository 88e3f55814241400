# @package _global_
hydra:
  sweeper:
    params:
      model: optimized
      dataset: asirra,mnist,svhn,cifar10,hasyv2,gtsrb,stl10,cifar100
      seed: range(10)

experiment:
  title: Epochs until early stopping
  source: Thoma 2017, Table 17
  columns: [epochs, train_images]
  note: >-
    For CIFAR-100 the author's experiment file has 157 epochs.
  published:
    asirra: {epochs: 60, train_images: 15075}
    mnist: {epochs: 41, train_images: 54000}
    svhn: {epochs: 45, train_images: 543949}
    cifar10: {epochs: 84, train_images: 45000}
    hasyv2: {epochs: 92, train_images: 136116}
    gtsrb: {epochs: 97, train_images: 35288}
    stl10: {epochs: 116, train_images: 4500}
    cifar100: {epochs: 155, train_images: 45000, doubtful: [epochs]}
