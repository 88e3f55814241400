# @package _global_
# As many epochs as early stopping took on average in the thesis's Table 17.
validation: merged
stopping:
  epochs: ${dataset.typical_epochs}
