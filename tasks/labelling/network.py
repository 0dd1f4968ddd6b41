"""Paper 3's two-layer GCN, whose nodes are a row's features."""

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor, nn

from ..graph import GraphConvolution
from .options import LabellingOptions
from .sheet import BUCKETS

_FARTHEST = 8
"""In standard deviations."""
_SALIENCE_STEPS = 24


def moments(numbers: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's mean and deviation. Its outermost 2% at each end count as the next, so no -9999 sets its scale."""
    some = numbers[:: 1 + len(numbers) // 10_000]
    if some.numel():
        some = some.clamp(*some.nanquantile(some.new_tensor([0.02, 0.98]), dim=0, interpolation="nearest"))
    mean = some.nanmean(dim=0).nan_to_num()
    deviation = (some - mean).square().nanmean(dim=0).sqrt().nan_to_num()
    return mean, deviation.where(deviation > 1e-9 * mean.abs(), mean.abs().clamp(min=1))


def standard(numbers: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
    """In standard deviations. A missing number is the mean."""
    return ((numbers - mean) / deviation).nan_to_num().clamp(-_FARTHEST, _FARTHEST).float()


class Labeller(nn.Module):
    """It takes rows as `features_of` gives them."""

    def __init__(self, options: LabellingOptions) -> None:
        super().__init__()
        width, numbers, texts = options.hidden, len(options.features), len(options.categories)
        self.scaling = nn.Buffer(torch.zeros(2, numbers, dtype=torch.float64))
        """The asinh of each feature's mean and the log of its deviation, which are of one size whatever its unit."""
        self.slopes = nn.Parameter(torch.randn(numbers, width))
        self.categories = nn.Parameter(torch.zeros(texts, BUCKETS, width))
        self.columns = nn.Parameter(torch.randn(numbers + texts, width) / 2)
        self.first, self.second = GraphConvolution(width), GraphConvolution(width)
        self.head = nn.Linear((numbers + texts) * width, len(options.classes))

    def forward(self, rows: Tensor) -> Tensor:
        return self._classify(self._embed(rows))

    def fit_scaling(self, rows: Tensor) -> None:
        """If it has none yet. The first sum then makes it the sites' mean."""
        if not self.scaling.any():
            mean, deviation = moments(rows[:, : len(self.slopes)])
            self.scaling.copy_(torch.stack([mean.asinh(), deviation.log()]))

    def _scaled(self, rows: Tensor) -> Tensor:
        return standard(rows[:, : len(self.slopes)], self.scaling[0].sinh(), self.scaling[1].exp())

    def blurred(self, rows: Tensor, noise: float) -> Tensor:
        spreads = nn.functional.pad(noise * self.scaling[1].exp(), (0, len(self.categories)))
        return rows + spreads * torch.randn_like(rows)

    def salience(self, rows: Tensor, labels: Tensor) -> Tensor:
        """How much each feature adds to the log-odds of a row's label, beside the values that it has in other rows.

        These are expected gradients (Erion et al., 2021), from normal numbers and no categories.
        """
        nodes, total = self._embed(rows).detach(), torch.zeros_like(rows)
        shares = (np.arange(_SALIENCE_STEPS) + 0.5) / _SALIENCE_STEPS
        draws = np.random.default_rng(0).permuted(np.outer(ndtri(shares), np.ones(len(self.slopes))), axis=0)
        usual = nn.functional.pad(
            nodes.new_tensor(draws)[..., None] * self.slopes.detach(), (0, 0, 0, len(self.categories))
        )
        for share, other in zip(shares, usual, strict=True):
            with torch.enable_grad():
                scores = self._classify(between := other.lerp(nodes, share).requires_grad_())
                rivals = scores.scatter(1, labels[:, None], -torch.inf).logsumexp(dim=1)
                odds = (scores.gather(1, labels[:, None])[:, 0] - rivals).sum()
            total += (torch.autograd.grad(odds, between)[0] * (nodes - other)).sum(dim=2)
        return total / _SALIENCE_STEPS

    def _embed(self, rows: Tensor) -> Tensor:
        buckets = rows[:, len(self.slopes) :]
        texts = self.categories[torch.arange(buckets.shape[1], device=rows.device), buckets.nan_to_num().long()]
        return torch.cat([self._scaled(rows)[..., None] * self.slopes, texts * buckets.isfinite()[..., None]], dim=1)

    def _classify(self, nodes: Tensor) -> Tensor:
        scores: Tensor = self.head(self.second(self.first(nodes + self.columns)).flatten(1) / len(self.columns) ** 0.5)
        return scores
