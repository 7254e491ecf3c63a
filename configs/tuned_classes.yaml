# Overlay, to be given last: our own recipe for gestures that are all trained. Minutes on two cores.
init_from: starter:gestures
model:
  extends: methods/steps
  class_path: lightning_modules.classification.Classification
  init_args:
    readout:
      class_path: lightning_modules.readouts.Exemplars
      init_args:
        embedder:
          class_path: lightning_modules.readouts.Steps
          init_args: {right_half: 0.4, tolerance: 0.85, order_factors: [0.5, 0.25]}
    losses:
      counts: null
    learning_rate: 0.001
data:
  init_args:
    time_bins: 12
    batch_size: 48
    val_fraction: 0 # every clip is worth keeping as an example; sweeps need --data.val_fraction 0.1
    augmentation: {jitter: true}
    preprocessing:
      frame_size: [32, 16]
      frame_difference: false
      directions: true
      fit_to_body: true
      keep_scene: true
      equal_events: true
      root_counts: true
trainer:
  max_epochs: 20
  max_steps: 1000
