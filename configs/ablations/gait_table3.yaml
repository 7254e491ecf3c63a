title: Computation (Tao et al., Table III)
config: casia_b
columns:
  parameters: energy/parameters
  dense FLOPs: energy/dense_flops
  synaptic operations: energy/synops
  total mJ: energy/total_mj
rows:
  - name: GaitSpike
    paper: # The paper does not say which dataset its network is for.
      DvsGait: &paper {parameters: "8e5", dense FLOPs: 2.5e9}
      CasiaB: *paper
