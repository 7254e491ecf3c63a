# GaitSpike on 25 simulated people, with eight walks of each to train on and eight to test.
model:
  extends: methods/gaitspike
data:
  class_path: datamodules.simulated.SimulatedWalkers
  init_args:
    people: 25
    takes: 8
trainer:
  max_epochs: 1000
  max_steps: 2000
