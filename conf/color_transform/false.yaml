# @package _global_
color_transform: null
