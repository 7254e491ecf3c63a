# Plain supervised training on one of tonic's datasets: --data.dataset tonic.datasets.NMNIST
model:
  extends: methods/gesture_classes
data:
  class_path: datamodules.tonic_data.TonicClasses
  init_args:
    time_bins: 8
    batch_size: 16
    preprocessing:
      frame_size: [64, 64]
      spatial_filter: false
      temporal_filter: false
      frame_difference: false
trainer:
  max_epochs: 30
