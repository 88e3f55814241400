# @package _global_
# As a torchvision model has it.
bias: native
