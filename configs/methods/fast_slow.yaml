# Jing et al.: a prototypical network, trained beside an auxiliary one that sees half as many bins.
class_path: lightning_modules.few_shot.FewShot
init_args:
  network: lightning_modules.networks.NormedStack
  readout: lightning_modules.readouts.MeanOverTime
  losses:
    ld: lightning_modules.losses.PrototypeCrossEntropy
    ls: lightning_modules.losses.ChannelSparsity
    lc: lightning_modules.losses.StreamAgreement
  optimizer: torch.optim.Adam
  lr_scheduler: lightning_modules.schedules.Cosine
