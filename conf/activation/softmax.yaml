_target_: ablate.models.activations.ChannelSoftmax
