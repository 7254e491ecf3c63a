# Our gesture network: three small blocks, trained to tell all pairs of clips apart.
network:
  class_path: lightning_modules.networks.NormedStack
  init_args:
    channels: [32, 64, 64]
    pooled_blocks: 2
    threshold: 0.6
losses:
  pairs:
    class_path: lightning_modules.losses.PairContrast
    init_args: {sharpness: 40}
optimizer:
  class_path: torch.optim.AdamW
  init_args: {weight_decay: 0.05}
schedule: cosine
