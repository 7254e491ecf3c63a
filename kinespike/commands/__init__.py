"""One module for each command other than LightningCLI's."""

TRAINING_COMMANDS = {
    "fit": "train a model, then test the checkpoint that validation chose",
    "validate": "score a checkpoint on the validation split",
    "test": "score a checkpoint on the test split",
    "predict": "label, or embed, a folder of unlabelled recordings",
}
OTHER_COMMANDS = {
    "demo": "train and test both models on simulated people",
    "inspect": "say what a recording or a dataset holds, and draw it",
    "convert": "turn video, image sequences or a whole tree of them into events",
    "store": "list or clear the parsed copies of datasets",
    "crossval": "train on folds or leave one person out, and test against the baseline",
    "sweep": "run a W&B sweep file on this machine, with no account",
    "ablate": "make one of the papers' tables or ours, over several seeds",
    "compare": "set runs beside each other and their baselines, with paired differences",
    "enroll": "make a recogniser from a checkpoint and a few examples of each name",
    "recognize": "label recordings, or a long stream, with a recogniser",
    "export": "write a trained network as NIR or ONNX",
    "doctor": "check and time this machine, for a bug report",
}
