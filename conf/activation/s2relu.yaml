_target_: ablate.models.activations.S2ReLU
