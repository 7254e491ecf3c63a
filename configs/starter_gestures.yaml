# The gesture starter: simulated actions alone. `python -m kinespike.starters` trains and packs it.
model:
  extends: methods/steps
  class_path: lightning_modules.few_shot.FewShot
  init_args:
    readout: lightning_modules.readouts.Steps
    learning_rate: 0.004
data:
  class_path: datamodules.simulated.SimulatedActions
  init_args:
    time_bins: 12
    n_way: 32
    n_shot: 1
    n_query: 1
    mirror_classes: true
    augmentation: {jitter: true}
    episodes_per_epoch: 500
    val_fraction: 0
    test_way: 10
    test_shots: [1, 3]
    preprocessing:
      frame_size: [16, 16]
      frame_difference: false
      directions: true
      fit_to_body: true
      equal_events: true
      root_counts: true
trainer:
  max_epochs: 6
