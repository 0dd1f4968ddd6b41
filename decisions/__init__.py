"""Trained models in use: predictions, export, and paper 2's decisions, which fuse them with an expert's rules."""

from .answer import Answer, Case, Fit, Solution
from .decision import decide
from .exporting import export
from .prediction import predict

__all__ = ["Answer", "Case", "Fit", "Solution", "decide", "export", "predict"]
