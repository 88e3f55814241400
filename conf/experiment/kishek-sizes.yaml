# @package _global_
defaults:
  - override /dataset: mnist_resplit
  - override /model: kishek
  - override /recipe: kishek
  - override /batch_size: "100"

experiment:
  title: Features against pixels, with few labelled samples
  source: Kishek 2017, Figure 3.2
  kind: transfer
  note: The network behind the features was trained on all 55,000 labels.
  published:
    features/100: {test_acc: 96.6}
    pixels/100: {test_acc: 68.9}

transfer:
  samples: [50, 100, 500, 1000, 5000]
  trials: 10
  search:
    folds: 2
    samples: 10000
    C: [0.1, 1, 10, 100]
    gamma: [0.1, 1, 10]
