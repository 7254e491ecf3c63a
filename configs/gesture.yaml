# Jing et al. on DVS128 Gesture: 300 ms windows, 6 base and 5 novel classes.
model:
  extends: methods/fast_slow
data:
  class_path: datamodules.gesture.GestureFewShot
  init_args:
    time_bins: 8
    preprocessing:
      window_ms: 300
trainer:
  max_epochs: 20
