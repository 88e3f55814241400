_target_: ablate.models.activations.ReLUMinus
