kind: average
overlap: 0
