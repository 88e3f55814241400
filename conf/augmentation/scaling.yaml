zoom: 0.3
