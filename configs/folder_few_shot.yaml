# Jing et al.'s few-shot method on your own <root>/[train|test/]<class>/<recording>.
model:
  class_path: lightning_modules.few_shot.FewShotGestures
data:
  class_path: datamodules.folder.FolderFewShot
trainer:
  max_epochs: 10
