# @package _global_
hydra:
  sweeper:
    params:
      train_size: 500,1000,2000,5000,10000,20000,null
      seed: range(3)

experiment:
  title: Error by the size of the training set
  columns: [train_images, train_acc, val_acc, test_acc, epochs]
