"""The writers of files."""
