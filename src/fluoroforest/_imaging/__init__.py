"""Measuring cells in images, on arrays alone."""
