# Overlay: a spiking ResNet in place of the experiment's network.
model:
  init_args:
    network:
      class_path: lightning_modules.networks.SpikingResNet
      init_args:
        channels: [32, 64, 128]
