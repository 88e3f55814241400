_target_: torch.nn.Softplus
