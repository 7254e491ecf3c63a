"""From each clip's embedding or answer to a test's figures, the same on any number of ranks."""
