brightness: 0.5
