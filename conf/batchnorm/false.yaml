# @package _global_
batchnorm: none
