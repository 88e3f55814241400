views: 1
