kind: l2
overlap: 0
