"""Task `forecast`: the next hours of a series from its last days (paper 1)."""
