title: The neuron model (Jing et al., Table 5)
config: gesture
columns:
  1-shot %: test/acc_1shot
  5-shot %: test/acc_5shot
  synaptic mJ: energy/synaptic_mj
rows:
  - name: IF
    options: {model.neuron: if}
    paper: {GestureFewShot: {1-shot %: 77.15, synaptic mJ: 0.68}}
  - name: LIF
    paper: {GestureFewShot: {1-shot %: 84.75, synaptic mJ: 0.19}}
  - name: PLIF
    options: {model.neuron: plif}
    paper: {GestureFewShot: {1-shot %: 83.24, synaptic mJ: 0.25}}
  - name: LIAF
    options: {model.neuron: liaf}
    paper: {GestureFewShot: {1-shot %: 85.94, synaptic mJ: 2.26}}
