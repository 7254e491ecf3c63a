# Overlay: the few-shot method at 64x64 and T=8, for 400 small episodes. Minutes on two cores.
data:
  init_args:
    time_bins: 8
    n_shot: 3
    n_query: 3
    episodes_per_epoch: 50
    preprocessing:
      frame_size: [64, 64]
trainer:
  max_epochs: 8
