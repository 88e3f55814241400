_target_: ablate.training.muon.Muon
lr: 0.004
weight_decay: 0.1
