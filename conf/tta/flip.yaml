views: 1
mirror: true
