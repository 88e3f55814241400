mode: disabled
project: ${oc.env:WANDB_PROJECT,ablate}
entity: ${oc.env:WANDB_ENTITY,null}
