# GaitSpike on DVS128-Gait. Add --data.subset night for the night recordings.
model:
  class_path: lightning_modules.gait.GaitSpike
data:
  class_path: datamodules.gait.DvsGait
trainer:
  max_epochs: 100
