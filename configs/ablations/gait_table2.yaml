title: Accuracy in percent by condition and view (Tao et al., Table II)
config: casia_b
columns:
  0°: test/acc_{}_000
  18°: test/acc_{}_018
  36°: test/acc_{}_036
  54°: test/acc_{}_054
  72°: test/acc_{}_072
  90°: test/acc_{}_090
  108°: test/acc_{}_108
  126°: test/acc_{}_126
  144°: test/acc_{}_144
  162°: test/acc_{}_162
  180°: test/acc_{}_180
  mean: test/acc_{}
rows:
  - name: NM
    fill: nm
    paper:
      CasiaB: {0°: 99.3, 18°: 99.1, 36°: 99.3, 54°: 99.5, 72°: 99.1, 90°: 99.7,
        108°: 99.7, 126°: 99.9, 144°: 97.8, 162°: 96.2, 180°: 97.7, mean: 98.9}
  - name: BG
    fill: bg
    paper:
      CasiaB: {0°: 98.8, 18°: 95.2, 36°: 98.4, 54°: 97.6, 72°: 98.8, 90°: 99.6,
        108°: 99.6, 126°: 99.6, 144°: 97.6, 162°: 92.7, 180°: 95.2, mean: 97.5}
  - name: CL
    fill: cl
    paper:
      CasiaB: {0°: 96.4, 18°: 93.5, 36°: 97.6, 54°: 96.8, 72°: 98.0, 90°: 99.2,
        108°: 98.4, 126°: 98.0, 144°: 97.6, 162°: 89.1, 180°: 91.5, mean: 96.0}
