title: Our few-shot recipe, less one ingredient at a time
config: gesture
options:
  config: tuned_few_shot
columns:
  1-shot %: test/acc_1shot
  5-shot %: test/acc_5shot
  total mJ: energy/total_mj
rows:
  - name: the whole recipe
  - name: ON and OFF for directions
    options: {data.preprocessing.directions: false}
  - name: the scene alone
    options:
      data.preprocessing.fit_to_body: false
      data.preprocessing.keep_scene: false
      data.preprocessing.frame_size: [16, 16]
  - name: the body alone
    options: {data.preprocessing.keep_scene: false, data.preprocessing.frame_size: [16, 16]}
  - name: bins of equal time
    options: {data.preprocessing.equal_events: false}
  - name: plain counts
    options: {data.preprocessing.root_counts: false}
  - name: a mean over time
    options: {model.harmonics: 1}
  - name: no blur
    options: {model.blur: 0}
  - name: no mirrored classes
    options: {data.mirror_classes: false, data.n_way: 5, data.n_query: 6}
  - name: one step of training
    options: {trainer.max_steps: 1}
