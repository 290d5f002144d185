"""Summing an image's pixels by cell."""
