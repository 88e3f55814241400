# @package _global_
defaults:
  - override /dataset: mnist_resplit
  - override /model: kishek
  - override /recipe: kishek
  - override /batch_size: "100"

experiment:
  title: SVMs on MNIST's pixels and on a CNN's features
  source: Kishek 2017, Tables 3.1 and 3.2
  kind: transfer
  published:
    pixels/all: {test_acc: 98.7}
    network: {test_acc: 99.2}
    features/all: {test_acc: 99.4}

transfer:
  samples: [all]
  trials: 1
  search:
    folds: 10
    samples: 10000
    C: [0.1, 1, 10, 100]
    gamma: [0.1, 1, 10]
