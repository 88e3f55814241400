kind: max
overlap: 1
