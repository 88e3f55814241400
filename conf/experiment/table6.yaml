# @package _global_
experiment:
  title: Leaf classifiers for clusters of CIFAR-100's classes
  source: Thoma 2017, Table 6
  kind: hierarchy
  note: >-
    The thesis heads its first column "cluster identified", but the author's confusion matrix shows
    it to be the accuracy on exact classes. In that matrix, cluster 14 has three classes.
  published:
    '1': {classes: 3, root_acc: 69.67, root_within_acc: 84.27, scratch_within_acc: 72.98}
    '2': {classes: 5, root_acc: 46.6, root_within_acc: 58.54, scratch_within_acc: 43.47}
    '3': {classes: 2, root_acc: 58.5, root_within_acc: 92.13, scratch_within_acc: 83.46}
    '4': {classes: 2, root_acc: 50.5, root_within_acc: 87.83, scratch_within_acc: 81.74}
    '5': {classes: 3, root_acc: 44.67, root_within_acc: 79.29, scratch_within_acc: 71.01}
    '6': {classes: 2, root_acc: 29.5, root_within_acc: 78.67, scratch_within_acc: 72.0}
    '7': {classes: 2, root_acc: 52.5, root_within_acc: 92.11, scratch_within_acc: 87.72}
    '8': {classes: 2, root_acc: 59.5, root_within_acc: 86.23, scratch_within_acc: 81.88}
    '9': {classes: 2, root_acc: 59.0, root_within_acc: 90.08, scratch_within_acc: 87.79}
    '10': {classes: 2, root_acc: 62.0, root_within_acc: 85.52, scratch_within_acc: 73.1}
    '11': {classes: 2, root_acc: 67.0, root_within_acc: 87.01, scratch_within_acc: 75.32}
    '12': {classes: 2, root_acc: 72.5, root_within_acc: 94.77, scratch_within_acc: 76.77}
    '13': {classes: 2, root_acc: 64.0, root_within_acc: 82.58, scratch_within_acc: 86.27}
    '14': {classes: 2, root_acc: 79.67, root_within_acc: 89.85, scratch_within_acc: 89.1}

clusters:
  joined: 0.2  # the author's clusters join 20 of the 99 neighbours
