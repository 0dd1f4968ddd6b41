"""Paper 4's data market: decision trees from class counts, and the parties that sell, carry and buy those."""
