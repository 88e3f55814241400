activation: elu
seed: 0
epochs: 2
data: ???
out: ???
accelerator: cpu
loader_workers: 0
precision: 32-true
tuned: false  # channels-last and one thread, for a launcher that starts a process per core
