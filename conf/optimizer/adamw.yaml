_target_: torch.optim.AdamW
lr: 0.004
weight_decay: 0.1
