# @package _global_
bias: all
