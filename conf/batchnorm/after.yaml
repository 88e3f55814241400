# @package _global_
# After the activation.
batchnorm: after
