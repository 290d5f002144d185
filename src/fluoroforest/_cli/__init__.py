"""The commands of the command line. Like a user's script, they call only the public API."""
