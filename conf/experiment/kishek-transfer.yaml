# @package _global_
defaults:
  - override /dataset: mnist_resplit
  - override /model: kishek
  - override /recipe: kishek
  - override /batch_size: "100"

held_out_classes: 0.5
train_size: 16000

experiment:
  title: Transfer from five of MNIST's classes to the other five
  source: Kishek 2017, Figures 3.3 to 3.6
  kind: transfer

transfer:
  samples: [50, 100, 500, 1000, 5000, 10000, 16000]
  mixtures: [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
  test_samples: 4000
  trials: 50
  search:
    folds: 5
    samples: 16000
    C: [0.1, 1, 10, 100]
    gamma: [0.1, 1, 10]
