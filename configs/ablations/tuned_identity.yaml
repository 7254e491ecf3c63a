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
  - name: no starter
    options: {init_from: null}
  - name: a frame that keeps the walker's size
    options: {data.preprocessing.fit_to_walker: false, data.preprocessing.follow_walker: true}
  - name: a fixed frame
    options: {data.preprocessing.fit_to_walker: false}
  - name: bins of equal time
    options: {data.preprocessing.equal_events: false}
  - name: no loss on each step
    options: {model.step_weight: 0}
  - name: no mirroring
    options: {data.augmentation.mirror: false}
