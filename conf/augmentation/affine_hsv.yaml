defaults:
  - affine
  - _self_

hsv:
  offset: 0.2
  saturation: [0.5, 0.67]
  value: [0.67, 1.5]
