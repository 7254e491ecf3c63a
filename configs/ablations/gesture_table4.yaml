title: Synaptic energy of each layer (Jing et al., Table 4)
config: gesture
columns:
  conv1 mJ: energy/conv1/synaptic_mj
  conv2 mJ: energy/conv2/synaptic_mj
  conv3 mJ: energy/conv3/synaptic_mj
  conv4 mJ: energy/conv4/synaptic_mj
rows:
  - name: plain PLIF
    options:
      model.neuron: plif
      model.beta: 0
      model.gamma: 0
      data.preprocessing.spatial_filter: false
      data.preprocessing.temporal_filter: false
      data.preprocessing.frame_difference: false
    paper: {GestureFewShot: {conv1 mJ: 0.453, conv2 mJ: 0.0211, conv3 mJ: 0.00703, conv4 mJ: 0.000337}}
  - name: the full method
    paper: {GestureFewShot: {conv1 mJ: 0.179, conv2 mJ: 0.0121, conv3 mJ: 0.00545, conv4 mJ: 0.000142}}
