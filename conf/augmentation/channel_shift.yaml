channel_shift: 0.1
