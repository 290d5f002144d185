"""One table of cells: its markers, samples and stored results."""
