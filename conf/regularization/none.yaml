# @package _global_
regularization: null
