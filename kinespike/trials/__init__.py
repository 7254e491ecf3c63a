"""Many runs of ``fit``, each in a process and a folder of its own, for sweeps and ablations."""
