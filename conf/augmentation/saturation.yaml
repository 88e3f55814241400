saturation: 0.5
