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
        self.reached = nn.Buffer(torch.ones(options.horizon, options.horizon).tril(), persistent=False)
        self.times = nn.Buffer(times, persistent=False)
        self.curves = nn.Buffer(ways * times**powers * (1 - times) ** (_KNOTS - powers), persistent=False)

    def forward(self, moves: Tensor, offsets: Tensor, present: Tensor) -> Tensor:
        """The vehicle's coming places as x and y, from a `Batch` whose numbers are such pairs. It never backs up."""
        speeds = moves * self._horizon  # in metres: the way that they would cover
        now, before = speeds[:, :, -1], speeds[:, :, -2:][:, :, 0]
        changes = [3 * (now - before), 2 * (now - speeds[:, :, -5:].mean(dim=2)), 2 * (now - speeds.mean(dim=2))]
        trends = 4 * (torch.stack([now - now[:, :1], *changes], dim=2) / 4).asinh()
        is_own = (torch.arange(present.shape[1], device=present.device) == 0).expand_as(present)
        speed, distance = (pairs.square().sum(dim=2).sqrt() for pairs in (now, offsets))
        setting = 2 * torch.stack([offsets[..., 0] / 10, offsets[..., 1].abs() / 3, speed / 10], dim=2).tanh()
        headway = (distance / (speed[:, :1] + 10)).asinh()
        nodes = self.embed(torch.dstack([(trends.flatten(2).abs() / 2).asinh(), setting, headway, is_own.float()]))
        for layer in (self.first, self.second):
            nodes = layer(nodes, present)
        attention = self.heed(nodes)[..., 0].masked_fill(~present, -math.inf).softmax(dim=1) + is_own
        pulls = self.follow(nodes).unflatten(2, (_TRENDS, 2, _KNOTS)) * (trends * attention[..., None, None])[..., None]
        path = self.times * now[:, :1] + self.curves @ pulls.sum(dim=(1, 2)).mT
        ahead = path[..., 0]
        # ONNX has no running maximum.
        farthest = (ahead[:, None] * self.reached).amax(dim=2) if torch.compiler.is_exporting() else ahead.cummax(1)[0]
        return torch.dstack([farthest.clamp(min=0), path[..., 1]])
