_target_: torch.nn.Softsign
