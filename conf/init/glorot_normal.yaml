_target_: torch.nn.init.xavier_normal_
