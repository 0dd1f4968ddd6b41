"""A model that gives amounts."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from ..metrics import regression, relative_rmse
from ..split import Labels, quantile_classes
from .examples import Examples, Part
from .source import Source
from .task import Supervised


class Regressor(Supervised):
    """A target is a number, or a tensor of them."""

    headline = "mae"

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return functional.mse_loss(outputs, targets.reshape(outputs.shape).to(outputs.dtype))

    def tampered(self, data: Examples, factor: float) -> Examples:
        return replace(data, poison=lambda targets: targets * factor)

    def flipped(self, data: Examples) -> Examples:
        return replace(data, poison=lambda targets: 2 * targets.mean(dim=0) - targets)

    def _target(self, source: Source, index: int, target: Any) -> Tensor | None:
        amounts = torch.as_tensor(math.nan if target is None else target, dtype=torch.float64)
        return amounts if amounts.isfinite().all() else None

    def _strata(self, part: Part) -> Labels:
        return quantile_classes(np.array([float(row.target.mean()) for row in part.rows]))

    def _error(self, outputs: Tensor, targets: Tensor) -> float:
        return relative_rmse(outputs, targets)

    def _metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        return regression(outputs, targets)

    def _answers(self, outputs: Tensor) -> pd.DataFrame:
        amounts = outputs.reshape(len(outputs), -1).numpy()
        names = [f"prediction_{number + 1}" for number in range(amounts.shape[1])]
        return pd.DataFrame(amounts, columns=names if names[1:] else ["prediction"])
