# Overlay, to be given last: our own few-shot recipe. About a minute on two cores.
init_from: starter:gestures
model:
  extends: methods/steps
  class_path: lightning_modules.few_shot.FewShot
  init_args:
    readout:
      class_path: lightning_modules.readouts.Steps
      init_args: {right_half: 0.4, tolerance: 0.85, order_factors: [0.5, 0.25]}
    losses:
      ld: null
      ls: null
      lc: null
      pairs:
        init_args: {sharpness: 20}
    learning_rate: 0.0005
data:
  init_args:
    time_bins: 12
    n_way: 10
    n_shot: 2
    n_query: 2
    mirror_classes: true
    augmentation: {jitter: true}
    episodes_per_epoch: 30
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
