"""Timings beside the peers, and measurements on real recordings. Run them as modules."""
