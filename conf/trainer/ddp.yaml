# Each run is spread over this many GPUs, or CPU processes.
accelerator: auto
devices: 2
