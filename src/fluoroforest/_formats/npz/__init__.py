"""Reading MIBI archives."""
