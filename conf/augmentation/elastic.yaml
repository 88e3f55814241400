elastic: 0.05
