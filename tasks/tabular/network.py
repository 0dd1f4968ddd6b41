"""Paper 5's network (eqs 4 and 5), with the scaling of its inputs."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .options import TabularOptions
from .scaling import Moments

_FARTHEST = 8
"""In standard deviations."""
_FAINTEST = 0.01
"""Whitening magnifies a direction as if it had this much more variance, so that it does not blow noise up."""


class Network(nn.Module):
    """It takes rows as `features_of` gives them, and gives each class's probability or the number."""

    def __init__(self, options: TabularOptions, units: int) -> None:
        super().__init__()
        inputs, outputs, self.squashed = options.inputs, len(options.labels) or 1, bool(options.labels)
        self.inner = nn.Parameter(1.5 * torch.randn(units, inputs + 1).double() / (inputs + 1) ** 0.5)
        self.outer = nn.Parameter(torch.zeros(units, outputs, dtype=torch.float64))
        """A unit that nobody has trained adds nothing."""
        self.bias = nn.Parameter(torch.zeros(outputs, dtype=torch.float64))
        self.scaling = nn.Buffer(torch.zeros(2, inputs + (not self.squashed), dtype=torch.float64))
        self.correlations = nn.Buffer(torch.zeros(inputs, inputs, dtype=torch.float64))
        self.scale_by(Moments.stated(options))
        levels = [[-1] if name in options.numbers else range(len(options.categories[name])) for name in options.columns]
        self.sources = nn.Buffer(torch.tensor([at for at, each in enumerate(levels) for _ in each]), persistent=False)
        self.levels = nn.Buffer(torch.tensor([level for each in levels for level in each]), persistent=False)

    @torch.no_grad()
    def scale_by(self, moments: Moments) -> None:
        """A column that never changes tells nothing, and an infinite deviation leaves it out."""
        deviations, inputs = moments.deviations.copy(), len(self.correlations)
        deviations[:inputs][deviations[:inputs] == 0] = np.inf
        self.scaling.copy_(torch.tensor(np.array([moments.means, deviations])))
        self.correlations.copy_(torch.tensor(moments.correlations[:inputs, :inputs]))

    def forward(self, rows: Tensor, whitening: Tensor | None = None) -> Tensor:
        outputs = self.sums(self.inputs(rows, whitening))
        if self.squashed:  # the sigmoids over their sum
            return torch.softmax(outputs.clamp(max=0) - (1 + (-outputs.abs()).exp()).log(), dim=1)
        return outputs[:, 0] * self.scaling[1, -1] + self.scaling[0, -1]

    def expanded(self, rows: Tensor) -> Tensor:
        """With a column of 0 and 1 for each value of a text."""
        columns = rows.index_select(1, self.sources)
        return columns.where((self.levels < 0) | (columns != columns), (columns == self.levels).double())

    def standard(self, rows: Tensor) -> Tensor:
        """In standard deviations. What is missing is the mean."""
        means, deviations = self.scaling[:, : len(self.sources)]
        scaled: Tensor = (self.expanded(rows) - means) / deviations
        return scaled.where(scaled == scaled, 0).clamp(-_FARTHEST, _FARTHEST)

    def inputs(self, rows: Tensor, whitening: Tensor | None = None) -> Tensor:
        """Uncorrelated, which lets every optimiser go further in a round; and with a 1 for the bias."""
        return functional.pad(
            self.standard(rows) @ (self.whitening() if whitening is None else whitening), (0, 1), value=1
        )

    def targets(self, labels: Tensor) -> Tensor:
        """What the outputs should be."""
        if self.squashed:
            return functional.one_hot(labels, len(self.bias)).float()
        return (
            ((labels - self.scaling[0, -1]) / self.scaling[1, -1].clamp(min=1e-300)).clamp(-1e3, 1e3).float()[:, None]
        )

    def sums(self, inputs: Tensor, units: slice = slice(None)) -> Tensor:
        """What the outputs get from their bias and those units."""
        hidden = (inputs @ self.inner[units].T.to(inputs)).sigmoid()
        return hidden @ self.outer[units].to(inputs) + self.bias.to(inputs)

    def whitening(self) -> Tensor:
        variances, directions = self._spectrum()
        return directions * (variances + _FAINTEST).rsqrt() @ directions.T

    def imagined(self, count: int) -> Tensor:
        """Random `inputs` that have all sites' means and correlations."""
        variances, directions = self._spectrum()
        spread = directions * (variances / (variances + _FAINTEST)).sqrt() @ directions.T
        return functional.pad(torch.randn(count, len(spread)).to(spread.device) @ spread.float(), (0, 1), value=1)

    def _spectrum(self) -> tuple[Tensor, Tensor]:
        variances, directions = torch.linalg.eigh(self.correlations)
        return variances.clamp(min=0), directions
