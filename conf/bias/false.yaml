# @package _global_
bias: none
