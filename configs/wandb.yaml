# Overlay: log to Weights & Biases. Add --trainer.logger.offline true to send nothing yet.
trainer:
  logger:
    class_path: kinespike.tracking.RunLogger
