# The number of time bins T, over the values of Jing et al.'s Fig. 3.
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
  data.time_bins:
    values: [5, 6, 8, 12, 16, 20]
