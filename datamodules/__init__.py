"""Recordings to batches. Nothing here knows of networks."""
