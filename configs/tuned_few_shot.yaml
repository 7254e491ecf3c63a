# Overlay, to be given last: our own few-shot recipe. Under a minute on two cores.
model:
  class_path: lightning_modules.few_shot.FewShot
  init_args:
    network:
      class_path: lightning_modules.networks.NormedStack
      init_args:
        channels: [64]
    readout: lightning_modules.readouts.Harmonics
    losses:
      ld: null
      ls: null
      lc: null
      pairs: lightning_modules.losses.PairContrast
    learning_rate: 0.001
data:
  init_args:
    time_bins: 8
    n_way: 10
    n_shot: 2
    n_query: 2
    mirror_classes: true
    episodes_per_epoch: 50
    preprocessing:
      frame_size: [32, 16]
      frame_difference: false
      directions: true
      fit_to_body: true
      keep_scene: true
      equal_events: true
      root_counts: true
trainer:
  max_epochs: 3
