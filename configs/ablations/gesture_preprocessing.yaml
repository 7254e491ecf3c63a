title: The preprocessing stages (Jing et al., Section 3.1)
config: gesture
columns:
  1-shot %: test/acc_1shot
  5-shot %: test/acc_5shot
  synaptic mJ: energy/synaptic_mj
rows:
  - name: event counts
    options:
      data.preprocessing.spatial_filter: false
      data.preprocessing.temporal_filter: false
      data.preprocessing.frame_difference: false
  - name: spatial filter
    options:
      data.preprocessing.temporal_filter: false
      data.preprocessing.frame_difference: false
  - name: both filters
    options:
      data.preprocessing.frame_difference: false
  - name: both filters and frame difference
