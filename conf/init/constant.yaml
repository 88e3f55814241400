_target_: torch.nn.init.constant_
val: 0.01
