"""From a table and its labels to a fit, its results and the audit."""
