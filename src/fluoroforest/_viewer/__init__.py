"""The labelling screen: its state, its server and its widget."""
