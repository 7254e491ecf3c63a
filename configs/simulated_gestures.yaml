# Jing et al.'s few-shot method on simulated people. --data.invented 15 invents the gestures.
model:
  class_path: lightning_modules.few_shot.FewShotGestures
data:
  class_path: datamodules.simulated.SimulatedGestures
trainer:
  max_epochs: 10
