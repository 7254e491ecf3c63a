"""Timing our layers beside the peers, for ``kinespike doctor`` and the benchmarks."""
