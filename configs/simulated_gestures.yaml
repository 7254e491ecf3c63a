# Jing et al.'s few-shot method on simulated people. --data.invented 15 invents the gestures.
model:
  extends: methods/fast_slow
data:
  class_path: datamodules.simulated.SimulatedGestures
trainer:
  max_epochs: 10
