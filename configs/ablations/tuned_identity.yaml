title: Our gait recipe, less one ingredient at a time
config: gait
options:
  config: tuned_identity
  ablation: {enabled: true, time_fractions: [], noise_hz: [0.02], idle_ms: 1000}
columns:
  accuracy %: test/acc
  in noise %: ablation/noise_0.02_hz/acc
  total mJ: energy/total_mj
rows:
  - name: the whole recipe
  - name: a fixed frame
    options: {data.preprocessing.follow_walker: false}
  - name: no density filter
    options: {data.preprocessing.spatial_filter: false}
  - name: bins of equal time
    options: {data.preprocessing.equal_events: false}
  - name: binary frames
    options: {data.preprocessing.root_counts: false}
  - name: no loss on each step
    options: {model.step_weight: 0}
  - name: no energy loss
    options: {model.energy_weight: 0}
  - name: no mirroring
    options: {data.augmentation.mirror: false}
  - name: no jitter
    options: {data.augmentation.jitter: false}
