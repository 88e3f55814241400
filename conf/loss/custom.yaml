# A function of logits and targets, or a class whose instances are.
_target_: ???
