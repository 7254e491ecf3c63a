# GaitSpike on your own <root>/[train|test/]<person>/<recording>.
model:
  extends: methods/gaitspike
data:
  class_path: datamodules.folder.FolderIdentity
trainer:
  max_epochs: 1000
  max_steps: 2000
