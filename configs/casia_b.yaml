# GaitSpike on EV-CASIA-B, with 160 radii by 120 angles.
model:
  extends: methods/gaitspike
  init_args:
    channels: [8, 16, 24]
data:
  class_path: datamodules.casia_b.CasiaB
  init_args:
    preprocessing:
      frame_size: [120, 160]
trainer:
  max_epochs: 100
