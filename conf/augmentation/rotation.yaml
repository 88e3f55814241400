rotation: 20.0
