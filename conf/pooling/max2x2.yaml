kind: max
overlap: 0
