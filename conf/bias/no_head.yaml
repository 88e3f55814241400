# @package _global_
# None in the head: the baseline's last three layers.
bias: no_head
