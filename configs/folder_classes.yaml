# Plain supervised gestures on your own <root>/[train|test/]<class>/<recording>.
model:
  extends: methods/gesture_classes
data:
  class_path: datamodules.folder.FolderClasses
  init_args:
    time_bins: 8
    batch_size: 16
    preprocessing:
      frame_size: [64, 64]
      frame_difference: false
trainer:
  max_epochs: 30
