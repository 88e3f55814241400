views: ${dataset.views}
shift: 0.15
flip: true
