title: Few-shot accuracy (Jing et al., Table 1)
config: gesture
columns:
  1-shot %: test/acc_1shot
  5-shot %: test/acc_5shot
rows:
  - name: plain PLIF
    options:
      model.neuron: plif
      model.beta: 0
      model.gamma: 0
      data.preprocessing.spatial_filter: false
      data.preprocessing.temporal_filter: false
      data.preprocessing.frame_difference: false
    paper: {GestureFewShot: {1-shot %: 80.21, 5-shot %: 88.53}}
  - name: the full method
    paper: {GestureFewShot: {1-shot %: 84.75, 5-shot %: 92.82}}
