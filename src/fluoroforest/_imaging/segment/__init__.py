"""Finding the cells of an image."""
