"""Learning cell types, on arrays alone."""
