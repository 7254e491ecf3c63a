# GaitSpike at T=16 on simulated walkers.
model:
  extends: methods/gaitspike
  init_args:
    learning_rate: 0.001
    schedule: cosine
data:
  class_path: datamodules.simulated.SimulatedWalkers
  init_args:
    time_bins: 16
    batch_size: 16
trainer:
  max_epochs: 12
ablation:
  enabled: true
