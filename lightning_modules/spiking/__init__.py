"""The spiking block, its neuron equations and its three back ends."""
