# @package _global_
hydra:
  sweeper:
    params:
      label_smoothing: none,ensemble
      seed: range(10)

experiment:
  title: Labels blended with an ensemble's
  source: Thoma 2017, Section 14
  columns: [test_acc, ens_test_acc, epochs]
  note: >-
    The author's trainer appears never to have loaded the blended labels, and his best
    checkpoints were scored.
  published:
    none: {test_acc: 63.38, test_std: 0.55, ens_test_acc: 64.7, epochs: 174}
    ensemble: {test_acc: 63.61, test_std: 0.72, ens_test_acc: 64.79, epochs: 177, doubtful: [test_acc]}
