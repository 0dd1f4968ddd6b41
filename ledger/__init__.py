"""The append-only log of a run: its Merkle tree, its store, its service and its verifier."""
