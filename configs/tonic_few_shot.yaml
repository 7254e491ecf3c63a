# Jing et al.'s few-shot method on one of tonic's datasets: --data.dataset tonic.datasets.NMNIST
model:
  extends: methods/fast_slow
data:
  class_path: datamodules.tonic_data.TonicFewShot
  init_args:
    time_bins: 8
    preprocessing:
      frame_size: [64, 64]
trainer:
  max_epochs: 10
