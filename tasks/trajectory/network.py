"""Paper 3's two-layer GCN, over a vehicle and its neighbours."""

import math

import torch
from torch import Tensor, nn

from ..graph import GraphConvolution
from .options import TrajectoryOptions

_KNOTS = 3
"""The departure from constant velocity is a Bézier curve of this degree."""
_TRENDS = 4


class Navigator(nn.Module):
    """It predicts how far a vehicle follows each of the trends around it, and starts at constant velocity.

    A trend is an agent's speed beside the vehicle's, or its change of speed. The graph sees how strong a trend is,
    but not its sign. Left free, it learns where one road's traffic speeds up, and fails on the next road.
    """

    def __init__(self, options: TrajectoryOptions) -> None:
        super().__init__()
        width, self._horizon = options.hidden, options.horizon
        self.embed = nn.Sequential(nn.Linear(2 * _TRENDS + 5, width), nn.ReLU(), nn.Linear(width, width))
        self.first, self.second = GraphConvolution(width), GraphConvolution(width)
        self.heed, self.follow = nn.Linear(width, 1, bias=False), nn.Linear(width, _TRENDS * 2 * _KNOTS)
        for parameter in self.follow.parameters():
            nn.init.zeros_(parameter)
        times, powers = torch.arange(1, options.horizon + 1)[:, None] / options.horizon, torch.arange(1, _KNOTS + 1)
        ways = torch.tensor([math.comb(_KNOTS, power) for power in powers.tolist()])
        self.times = nn.Buffer(times, persistent=False)
        self.curves = nn.Buffer(ways * times**powers * (1 - times) ** (_KNOTS - powers), persistent=False)

    def forward(self, moves: Tensor, offsets: Tensor, present: Tensor) -> Tensor:
        """The vehicle's coming places as x and y, from a `Batch`. It never backs up."""
        speeds = moves * self._horizon  # in metres: the way that they would cover
        now, before = speeds[..., -1], speeds[..., -2:][..., 0]
        changes = [3 * (now - before), 2 * (now - speeds[..., -5:].mean(dim=2)), 2 * (now - speeds.mean(dim=2))]
        trends = 4 * (torch.view_as_real(torch.stack([now - now[:, :1], *changes], dim=2)) / 4).asinh()
        is_own = (torch.arange(present.shape[1], device=present.device) == 0).expand_as(present)
        setting = 2 * torch.stack([offsets.real / 10, offsets.imag.abs() / 3, now.abs() / 10], dim=2).tanh()
        headway = (offsets.abs() / (now[:, :1].abs() + 10)).asinh()
        nodes = self.embed(torch.dstack([(trends.flatten(2).abs() / 2).asinh(), setting, headway, is_own]))
        for layer in (self.first, self.second):
            nodes = layer(nodes, present)
        attention = self.heed(nodes)[..., 0].masked_fill(~present, -math.inf).softmax(dim=1) + is_own
        pulls = self.follow(nodes).unflatten(2, (_TRENDS, 2, _KNOTS)) * (trends * attention[..., None, None])[..., None]
        path = self.times * torch.view_as_real(now[:, :1]) + self.curves @ pulls.sum(dim=(1, 2)).mT
        return torch.dstack([path[..., 0].cummax(dim=1).values.clamp(min=0), path[..., 1]])
