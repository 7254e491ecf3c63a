title: With and without LIR (Tao et al., Table IV)
config: gait
columns:
  accuracy %: test/acc
  NM %: test/acc_nm
  BG %: test/acc_bg
  CL %: test/acc_cl
  total mJ: energy/total_mj
rows:
  - name: GaitSpike
    paper:
      DvsGait: {accuracy %: 96.5}
      CasiaB: {NM %: 98.9, BG %: 97.5, CL %: 96.0}
  - name: without LIR
    options: {data.preprocessing.lir: false}
    paper:
      DvsGait: {accuracy %: 86.6}
      CasiaB: {NM %: 97.6, BG %: 96.0, CL %: 95.5}
