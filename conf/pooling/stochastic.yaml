kind: stochastic
overlap: 0
