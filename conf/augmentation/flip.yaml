flip: true
