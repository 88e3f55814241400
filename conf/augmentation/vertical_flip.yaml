vertical_flip: true
