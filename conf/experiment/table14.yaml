# @package _global_
hydra:
  sweeper:
    params:
      model: optimized

experiment:
  title: Layers of the optimized model
  source: Thoma 2017, Table 14
  kind: layers
  note: >-
    Layer 3's FLOPs are printed 50 million too low, and the total with them. The first pooling's
    FLOPs are the baseline's, and layer 15's are about half of what the rule gives.
  published:
    "1": {params: 1932, flops: 3744768}
    "2": {params: 138, flops: 353418}
    "3": {params: 42918, flops: 37684096, doubtful: [flops]}
    "4": {params: 138, flops: 353418}
    after 4: {flops: 40960}
    "5": {params: 39808, flops: 20332544}
    "6": {params: 128, flops: 82048}
    "7": {params: 36928, flops: 18857984}
    "8": {params: 128, flops: 82048}
    after 8: {flops: 20480}
    "9": {params: 36928, flops: 4714496}
    "10": {params: 128, flops: 20608}
    after 10: {flops: 5120}
    "11": {params: 524288, flops: 1048064}
    "12": {params: 1024, flops: 3584}
    after 12: {params: 0, flops: 0}
    "13": {params: 262144, flops: 523776}
    "14": {params: 1024, flops: 3584}
    after 14: {params: 0, flops: 0}
    "15": {params_per_class: 512, flops_per_class: 512}
    after 15: {params: 0, flops_per_class: 1}
    "16": {params_per_class: 2, flops_per_class: 7}
    total: {params: 947654, params_per_class: 514, flops: 87870996, flops_per_class: 520, doubtful: [flops]}
