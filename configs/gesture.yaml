# Jing et al. on DVS128 Gesture: 300 ms windows, 6 base and 5 novel classes.
model:
  class_path: lightning_modules.few_shot.FewShotGestures
data:
  class_path: datamodules.gesture.GestureFewShot
  init_args:
    time_bins: 8
    preprocessing:
      window_ms: 300
trainer:
  max_epochs: 20
