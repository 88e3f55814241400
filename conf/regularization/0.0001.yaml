# strength · Σw² over the kernels. Any other number works alike.
kind: l2
strength: 0.0001
