# Jing et al.'s few-shot method on your own <root>/[train|test/]<class>/<recording>.
model:
  extends: methods/fast_slow
data:
  class_path: datamodules.folder.FolderFewShot
trainer:
  max_epochs: 10
