title: Simulated cost on Loihi (Jing et al., Table 2)
config: gesture
columns:
  operations: energy/synops
  latency ms: energy/synaptic_latency_ms
  synaptic mJ: energy/synaptic_mj
  total mJ: energy/total_mj
rows:
  - name: plain PLIF
    options:
      model.neuron: plif
      model.beta: 0
      model.gamma: 0
      data.preprocessing.spatial_filter: false
      data.preprocessing.temporal_filter: false
      data.preprocessing.frame_difference: false
    paper: {GestureFewShot: {operations: 2.04e7, latency ms: 71.4, synaptic mJ: 0.48}}
  - name: two streams
    options:
      model.gamma: 0
      data.preprocessing.spatial_filter: false
      data.preprocessing.temporal_filter: false
      data.preprocessing.frame_difference: false
    paper: {GestureFewShot: {operations: 1.29e7, latency ms: 45.2, synaptic mJ: 0.31}}
  - name: with preprocessing
    options: {model.gamma: 0}
    paper: {GestureFewShot: {operations: 8.94e6, latency ms: 31.3, synaptic mJ: 0.21}}
  - name: with preprocessing and Ls
    paper: {GestureFewShot: {operations: 8.23e6, latency ms: 28.8, synaptic mJ: 0.19}}
