# @package _global_
metric: probe
probe:
  kind: svm
  shots: 10      # labelled images of each class
  draws: 3       # the accuracy is the mean over so many draws of them
  dataset: null  # another named data set, or
  path: null     # your own; without either, the classes that the run leaves out
