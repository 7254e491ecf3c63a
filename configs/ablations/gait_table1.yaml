title: Identification accuracy (Tao et al., Table I)
config: gait
columns:
  accuracy %: test/acc
rows:
  - name: GaitSpike
    paper: {DvsGait: {accuracy %: 96.5}}
