# Overlay, to be given last: the CNN twin, with ReLUs in place of the spiking neurons.
model:
  init_args:
    neuron: relu
