"""What people answered: labels, types and the journal."""
