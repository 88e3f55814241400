# @package _global_
schedule: null
