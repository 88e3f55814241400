# @package _global_
hydra:
  sweeper:
    params:
      activation: identity,logistic,logistic_minus,softmax,tanh,softsign,relu,softplus,s2relu,lrelu,prelu,elu

experiment:
  title: Properties of the activations
  source: Thoma 2017, Table 10
  kind: activations
  note: >-
    Softmax cannot be negative, and ELU has a lower bound.
  published:
    identity: {vanishing_gradient: 'no', negative_output: 'yes', bounded: 'no'}
    logistic: {vanishing_gradient: 'yes', negative_output: 'no', bounded: both sides}
    logistic_minus: {vanishing_gradient: 'yes', negative_output: 'yes', bounded: both sides}
    softmax: {vanishing_gradient: 'yes', negative_output: 'yes', bounded: both sides, doubtful: [negative_output]}
    tanh: {vanishing_gradient: 'yes', negative_output: 'yes', bounded: both sides}
    softsign: {vanishing_gradient: 'yes', negative_output: 'yes', bounded: both sides}
    relu: {vanishing_gradient: 'yes', negative_output: 'no', bounded: one side}
    softplus: {vanishing_gradient: 'no', negative_output: 'no', bounded: one side}
    s2relu: {vanishing_gradient: 'no', negative_output: 'yes', bounded: 'no'}
    lrelu: {vanishing_gradient: 'no', negative_output: 'yes', bounded: 'no'}
    prelu: {vanishing_gradient: 'no', negative_output: 'yes', bounded: 'no'}
    elu: {vanishing_gradient: 'no', negative_output: 'yes', bounded: 'no', doubtful: [bounded]}
