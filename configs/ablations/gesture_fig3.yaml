title: The number of time bins (Jing et al., Fig. 3)
config: gesture
columns:
  1-shot %: test/acc_1shot
  5-shot %: test/acc_5shot
  total mJ: energy/total_mj
rows:
  - name: one stream, T=5
    options:
      <<: &plain
        model.beta: 0
        model.gamma: 0
        data.preprocessing.spatial_filter: false
        data.preprocessing.temporal_filter: false
        data.preprocessing.frame_difference: false
      data.time_bins: 5
  - {name: 'one stream, T=6', options: {<<: *plain, data.time_bins: 6}}
  - {name: 'one stream, T=8', options: {<<: *plain, data.time_bins: 8}}
  - {name: 'one stream, T=12', options: {<<: *plain, data.time_bins: 12}}
  - {name: 'one stream, T=16', options: {<<: *plain, data.time_bins: 16}}
  - {name: 'one stream, T=20', options: {<<: *plain, data.time_bins: 20}}
  - {name: 'the full method, T=5', options: {data.time_bins: 5}}
  - {name: 'the full method, T=6', options: {data.time_bins: 6}}
  - {name: 'the full method, T=8', options: {data.time_bins: 8}}
  - {name: 'the full method, T=12', options: {data.time_bins: 12}}
  - {name: 'the full method, T=16', options: {data.time_bins: 16}}
  - {name: 'the full method, T=20', options: {data.time_bins: 20}}
