"""Trained models in use: their predictions, and paper 2's decisions, which fuse them with an expert's rules."""

from .answer import Answer, Case, Fit, Solution
from .decision import decide
from .prediction import predict

__all__ = ["Answer", "Case", "Fit", "Solution", "decide", "predict"]
