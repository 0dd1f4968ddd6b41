"""The bases of a task that has an `nn.Module` and examples with targets."""

from .classifier import Classifier
from .regressor import Regressor
from .task import Supervised

__all__ = ["Classifier", "Regressor", "Supervised"]
