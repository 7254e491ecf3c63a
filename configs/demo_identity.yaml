# GaitSpike at T=16 on simulated walkers.
model:
  class_path: lightning_modules.gait.GaitSpike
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
