# @package _global_
hydra:
  sweeper:
    params:
      model: m9,m9_prime,m11,m11_prime,m13

experiment:
  title: Models with one wider layer
  source: Thoma 2017, Table 7
  kind: layers
  published:
    m9: {params: 5978566}
    m9_prime: {params: 8925622}
    m11: {params: 5982698}
    m11_prime: {params: 1731980}
    m13: {params: 5982092}
