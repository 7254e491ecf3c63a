"""How a checkpoint's settings, configs and options become one, and which classes they may name."""
