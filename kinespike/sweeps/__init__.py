"""Sweeps over W&B's sweep files, and ablation tables: which trials to run, and what they showed."""
