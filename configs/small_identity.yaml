# Overlay: GaitSpike at T=32, for 300 steps at ten times the learning rate. Minutes on two cores.
model:
  init_args:
    learning_rate: 0.001
data:
  init_args:
    time_bins: 32
    val_fraction: 0 # a small set has no clip to spare; sweeps need --data.val_fraction 0.1
trainer:
  max_steps: 300
