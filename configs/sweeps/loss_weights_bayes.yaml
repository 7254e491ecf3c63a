# The weights of Ld, Lc and Ls, by Bayesian search.
program: train.py
command:
  - ${env}
  - ${interpreter}
  - ${program}
  - fit
  - --config=gesture
  - --config=wandb
  - ${args}
method: bayes
metric:
  name: val/acc
  goal: maximize
run_cap: 24
parameters:
  model.alpha:
    distribution: log_uniform_values
    min: 0.1
    max: 4.0
  model.beta:
    distribution: log_uniform_values
    min: 0.1
    max: 4.0
  model.gamma:
    distribution: log_uniform_values
    min: 0.1
    max: 4.0
