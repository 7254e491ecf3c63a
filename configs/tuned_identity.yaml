# Overlay, to be given last: our own gait recipe. Minutes on two cores.
model:
  class_path: lightning_modules.tuned_identity.TunedIdentity
  init_args:
    neuron: lif
    channels: [32, 32, 64]
    learning_rate: 0.003
    schedule: cosine
data:
  init_args:
    time_bins: 24
    batch_size: 16
    shortest_crop: 1
    val_fraction: 0 # the last checkpoint is tested; sweeps need --data.val_fraction 0.1
    augmentation:
      steps: 4
      mirror: true
      jitter: true
    preprocessing:
      frame_size: [32, 48]
      lir: false
      spatial_filter: true
      follow_walker: true
      equal_events: true
      root_counts: true
trainer:
  max_epochs: 300
  max_steps: 20000
