noise: 0.05
