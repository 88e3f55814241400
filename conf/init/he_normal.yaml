_target_: torch.nn.init.kaiming_normal_
