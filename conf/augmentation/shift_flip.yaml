shift: 0.1
flip: true
