# @package _global_
hydra:
  sweeper:
    params:
      model: baseline,m9,m9_prime,m11,m11_prime,m13
      seed: range(10)

experiment:
  title: Width
  source: Thoma 2017, Table 8
  columns: [params, test_acc, ens_test_acc, epochs, total_sec]
  note: >-
    Those three models seem to date from hours in which the author's second phase trained on the
    validation split.
  published:
    baseline: {params: 944012, test_acc: 63.38, test_std: 0.55, ens_test_acc: 64.7, epochs: 154.7, total_sec: 3856}
    m9: {params: 5978566, test_acc: 65.53, test_std: 0.37, ens_test_acc: 66.72, epochs: 105.7, total_sec: 4472}
    m9_prime: {params: 8925622, test_acc: 65.1, test_std: 1.09, ens_test_acc: 66.54, epochs: 95.6, total_sec: 5261, doubtful: [test_acc]}
    m11: {params: 5982698, test_acc: 65.73, test_std: 0.77, ens_test_acc: 67.38, epochs: 149.2, total_sec: 5450}
    m11_prime: {params: 1731980, test_acc: 62.12, test_std: 0.48, ens_test_acc: 62.89, epochs: 143.6, total_sec: 3665, doubtful: [test_acc]}
    m13: {params: 5982092, test_acc: 62.39, test_std: 0.66, ens_test_acc: 63.77, epochs: 147.8, total_sec: 4485, doubtful: [test_acc]}
