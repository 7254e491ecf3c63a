"""What a person calls: the command line, runs, sweeps, reports, recognisers and export."""
