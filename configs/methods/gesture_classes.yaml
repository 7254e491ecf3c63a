# The few-shot paper's blocks, under one output neuron for each gesture.
class_path: lightning_modules.classification.Classification
init_args:
  network:
    class_path: lightning_modules.networks.NormedStack
    init_args:
      channels: [64, 64, 64, 64, 64]
  readout: lightning_modules.readouts.SpikeCounts
  losses:
    counts: lightning_modules.losses.CountCrossEntropy
  optimizer: torch.optim.Adam
  lr_scheduler: lightning_modules.schedules.Cosine
