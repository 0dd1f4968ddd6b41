"""Strategies against attacks: the real round, many times over, each run in one process."""

from .results import Results
from .tournament import DEFAULT, arena

__all__ = ["DEFAULT", "Results", "arena"]
