# Tao et al.: blocks with no norm, under one output neuron for each person.
class_path: lightning_modules.classification.Classification
init_args:
  network: lightning_modules.networks.GaitStack
  readout: lightning_modules.readouts.SpikeCounts
  losses:
    counts: lightning_modules.losses.CountCrossEntropy
  optimizer:
    class_path: torch.optim.Adam
    init_args:
      lr: 0.0001
