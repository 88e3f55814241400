contrast: 0.5
