# A narrow few-shot network on simulated gestures.
model:
  extends: methods/fast_slow
  init_args:
    channels: [16, 32, 32, 32]
    learning_rate: 0.003
data:
  class_path: datamodules.simulated.SimulatedGestures
  init_args:
    time_bins: 6
    n_shot: 2
    n_query: 2
    episodes_per_epoch: 50
    preprocessing:
      frame_size: [64, 64]
trainer:
  max_epochs: 4
ablation:
  enabled: true
