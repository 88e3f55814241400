shear: 0.1
