# Overlay, to be given last: our own gait recipe. Minutes on two cores.
init_from: starter:walkers
model:
  class_path: lightning_modules.classification.Classification
  init_args:
    network:
      class_path: lightning_modules.networks.NormedStack
      init_args:
        channels: [16, 32, 64]
    readout:
      class_path: lightning_modules.readouts.SpikeCounts
      init_args:
        embedder: lightning_modules.readouts.Strips
    losses:
      counts: null
      rates:
        class_path: lightning_modules.losses.RateCrossEntropy
        init_args: {smoothing: 0.1}
      steps:
        class_path: lightning_modules.losses.StepCrossEntropy
        init_args: {smoothing: 0.1}
      pairs:
        class_path: lightning_modules.losses.PairContrast
        init_args: {sharpness: 14}
    learning_rate: 0.003
    schedule: cosine
data:
  init_args:
    time_bins: 10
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
      fit_to_walker: true
      equal_events: true
      root_counts: true
trainer:
  max_epochs: 300
  max_steps: 20000
