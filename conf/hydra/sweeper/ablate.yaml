_target_: hydra_plugins.ablate_plugins.plugins.AblationSweeper
params: null
