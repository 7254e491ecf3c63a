# The walker starter: simulated strolls alone. `python -m kinespike.starters` trains and packs it.
model:
  class_path: lightning_modules.few_shot.FewShot
  init_args:
    network:
      class_path: lightning_modules.networks.NormedStack
      init_args:
        channels: [16, 32, 64]
    readout: lightning_modules.readouts.Strips
    losses:
      pairs:
        class_path: lightning_modules.losses.PairContrast
        init_args: {sharpness: 14}
    optimizer:
      class_path: torch.optim.AdamW
      init_args: {lr: 0.003, weight_decay: 0.05}
    lr_scheduler: lightning_modules.schedules.Cosine
data:
  class_path: datamodules.simulated.SimulatedStrolls
  init_args:
    clips_each: 5
    time_bins: 10
    n_way: 24
    n_shot: 1
    n_query: 2
    augmentation: {steps: 4, jitter: true}
    episodes_per_epoch: 500
    val_fraction: 0
    test_way: 10
    test_shots: [1, 3]
    preprocessing:
      frame_size: [32, 48]
      lir: false
      spatial_filter: true
      fit_to_walker: true
      equal_events: true
      root_counts: true
trainer:
  max_epochs: 6
