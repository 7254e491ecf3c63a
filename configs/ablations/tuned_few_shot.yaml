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
  - name: no starter
    options: {init_from: null}
  - name: one step of training
    options: {trainer.max_steps: 1}
  - name: the network alone
    options: {model.readout.share: 1}
  - name: the frames alone
    options: {model.readout.share: 0}
  - name: the body alone
    options:
      data.preprocessing.keep_scene: false
      data.preprocessing.frame_size: [16, 16]
      model.readout.right_half: 1
  - name: bins of equal time
    options: {data.preprocessing.equal_events: false}
