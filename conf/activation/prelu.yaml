_target_: ablate.models.activations.PixelPReLU
