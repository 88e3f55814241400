hue: 0.1
