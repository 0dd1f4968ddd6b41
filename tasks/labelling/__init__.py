"""Task `labelling`: labels for a table of which only some rows have one (paper 3)."""
