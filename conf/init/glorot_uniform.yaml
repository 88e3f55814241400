_target_: torch.nn.init.xavier_uniform_
