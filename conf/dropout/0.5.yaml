# @package _global_
dropout: 0.5
