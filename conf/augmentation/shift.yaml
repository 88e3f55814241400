shift: 0.1
