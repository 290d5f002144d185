"""Other programs' tables: what their columns mean, and reading cells and labels from them."""
