# @package _global_
label_smoothing: null
