# GaitSpike on CASIA-B's usual protocol: subjects 001-074 train, and 075-124 test as new people.
model:
  class_path: lightning_modules.gait.GaitSpike
  init_args:
    channels: [8, 16, 24]
data:
  class_path: datamodules.casia_b.CasiaBUnseen
  init_args:
    preprocessing:
      frame_size: [120, 160]
trainer:
  max_epochs: 100
