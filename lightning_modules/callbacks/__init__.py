"""What watches a run: spike rates, energy, input ablations, health, history and checkpoints."""
