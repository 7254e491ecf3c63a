# Overlay: GaitSpike at T=32, for a few clips of each person. Minutes on two cores.
model:
  init_args:
    learning_rate: 0.001
    schedule: cosine # the last checkpoint is tested, so it must have settled
data:
  init_args:
    time_bins: 32
    batch_size: 8
    shortest_crop: 0.7
    val_fraction: 0 # a small set has no clip to spare; sweeps need --data.val_fraction 0.1
trainer:
  max_steps: 2000
