"""Every reader of files."""
