# @package _global_
batchnorm: before
