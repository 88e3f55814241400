kind: orthogonality
strength: 0.00001
