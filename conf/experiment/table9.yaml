# @package _global_
hydra:
  sweeper:
    params:
      batch_size: 8,16,32,64,128
      seed: range(10)

experiment:
  title: Batch size
  source: Thoma 2017, Table 9
  columns: [test_acc, ens_test_acc, sec_per_epoch, epochs_min, epochs_max, total_sec]
  note: >-
    The total for 64 is below its fewest epochs times its time per epoch. Published timings are
    from a GTX 970.
  published:
    "8": {sec_per_epoch: 118, epochs_min: 81, epochs_max: 153, total_sec: 14131, test_acc: 61.93, test_std: 1.03, ens_test_acc: 65.68}
    "16": {sec_per_epoch: 62, epochs_min: 103, epochs_max: 173, total_sec: 8349, test_acc: 64.16, test_std: 0.81, ens_test_acc: 66.98}
    "32": {sec_per_epoch: 35, epochs_min: 119, epochs_max: 179, total_sec: 5171, test_acc: 64.11, test_std: 0.75, ens_test_acc: 65.89}
    "64": {sec_per_epoch: 25, epochs_min: 133, epochs_max: 195, total_sec: 2892, test_acc: 63.38, test_std: 0.55, ens_test_acc: 64.7, doubtful: [total_sec]}
    "128": {sec_per_epoch: 18, epochs_min: 145, epochs_max: 239, total_sec: 3126, test_acc: 62.23, test_std: 0.73, ens_test_acc: 63.55}
