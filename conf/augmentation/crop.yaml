# A random window of the image after padding it by an eighth.
shift: 0.125
