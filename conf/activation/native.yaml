# @package _global_
# As a torchvision model has it.
activation: native
