"""The `bract` command: argument parsing and terminal output."""
