kind: l1
strength: 0.00001
