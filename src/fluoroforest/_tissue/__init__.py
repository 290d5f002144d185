"""The link between a table and its images."""
