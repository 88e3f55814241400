shift: 0.15
rotation: 15.0
zoom: 0.5
shear: 0.1
channel_shift: 0.1
