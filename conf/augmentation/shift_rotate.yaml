shift: 0.15
rotation: 5.0
