# @package _global_
experiment:
  title: Layers of the baseline
  source: Thoma 2017, Table 1
  kind: layers
  note: >-
    For layer 15 the thesis prints 1,024 FLOPs per class, where its rule gives 1,023; the total
    follows.
  published:
    "1": {params: 896, flops: 1736704}
    "2": {params: 64, flops: 163904}
    "3": {params: 9248, flops: 18841600}
    "4": {params: 64, flops: 163904}
    after 4: {flops: 40960}
    "5": {params: 18496, flops: 9420800}
    "6": {params: 128, flops: 82048}
    "7": {params: 36928, flops: 18857984}
    "8": {params: 128, flops: 82048}
    after 8: {flops: 20480}
    "9": {params: 36928, flops: 4714496}
    "10": {params: 128, flops: 20608}
    after 10: {flops: 5120}
    "11": {params: 524800, flops: 1048064}
    "12": {params: 1024, flops: 3584}
    after 12: {params: 0, flops: 0}
    "13": {params: 262656, flops: 523776}
    "14": {params: 1024, flops: 3584}
    after 14: {params: 0, flops: 0}
    "15": {params_per_class: 513, flops_per_class: 1024}
    after 15: {params: 0, flops_per_class: 1}
    "16": {params_per_class: 2, flops_per_class: 7}
    total: {params: 892512, params_per_class: 515, flops: 55729664, flops_per_class: 1032}
