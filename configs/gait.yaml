# GaitSpike on DVS128-Gait. Add --data.subset night for the night recordings.
model:
  extends: methods/gaitspike
data:
  class_path: datamodules.gait.DvsGait
trainer:
  max_epochs: 100
