_target_: torch.nn.init.kaiming_uniform_
