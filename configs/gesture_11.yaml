# Plain 11-class training on DVS128 Gesture's official split of users, on whole clips.
model:
  extends: methods/gesture_classes
data:
  class_path: datamodules.gesture.GestureClassification
  init_args:
    batch_size: 16
    preprocessing:
      frame_difference: false
trainer:
  max_epochs: 100
