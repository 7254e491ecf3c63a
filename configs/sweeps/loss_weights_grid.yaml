# The weights of Ld, Lc and Ls, on a grid.
program: train.py
command:
  - ${env}
  - ${interpreter}
  - ${program}
  - fit
  - --config=gesture
  - --config=wandb
  - ${args}
method: grid
metric:
  name: val/acc
  goal: maximize
parameters:
  model.alpha:
    values: [0.5, 1.0]
  model.beta:
    values: [0.0, 0.5, 1.0]
  model.gamma:
    values: [0.0, 0.5, 1.0]
