_target_: ablate.models.activations.LogisticMinus
