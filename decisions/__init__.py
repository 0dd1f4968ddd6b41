"""Paper 2's decisions: trained models and an expert's rules, fused into a ranked list of solutions."""

from .answer import Answer, Case, Fit, Solution
from .decision import decide

__all__ = ["Answer", "Case", "Fit", "Solution", "decide"]
