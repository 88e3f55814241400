epochs: 20
unaugmented_tail: 0.1
