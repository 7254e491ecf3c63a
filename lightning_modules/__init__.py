"""Batches to losses and metrics. Nothing here knows of files."""
