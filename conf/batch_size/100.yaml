# @package _global_
batch_size: 100
