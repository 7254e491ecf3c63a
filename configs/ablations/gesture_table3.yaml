title: The loss terms (Jing et al., Table 3)
config: gesture
columns:
  1-shot %: test/acc_1shot
  5-shot %: test/acc_5shot
  last layer firing %: spikes/test/conv4
rows:
  - name: Ld
    options: {model.beta: 0, model.gamma: 0}
    paper: {GestureFewShot: {1-shot %: 81.68, 5-shot %: 89.97}}
  - name: Ld + Lc
    options: {model.gamma: 0}
    paper: {GestureFewShot: {1-shot %: 84.85, 5-shot %: 92.90}}
  - name: Ld + Ls
    options: {model.beta: 0}
    paper: {GestureFewShot: {1-shot %: 81.57, 5-shot %: 89.89}}
  - name: Ld + Lc + Ls
    paper: {GestureFewShot: {1-shot %: 84.75, 5-shot %: 92.82}}
