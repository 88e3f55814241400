_target_: torch.nn.Tanh
