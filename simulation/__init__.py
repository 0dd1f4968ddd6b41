"""A whole federation on one machine: the launcher, the containers' entry point, attacks and the demo."""

from .run import DEMO, Run, simulate

__all__ = ["DEMO", "Run", "simulate"]
