"""Paper 3's graph convolution, in which attention sets each edge's weight."""

import math

from torch import Tensor, nn


class GraphConvolution(nn.Module):
    """A node keeps its own state beside its neighbours' mean, so that two layers do not smooth it away."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.message = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.own = nn.Linear(width, width)

    def forward(self, nodes: Tensor, present: Tensor | None = None) -> Tensor:
        """New states, by graph and node. Each node has an edge to every node that is `present`."""
        attention = self.query(nodes) @ nodes.mT / math.sqrt(nodes.shape[-1])
        if present is not None:
            attention = attention.masked_fill(~present[:, None], -math.inf)
        change: Tensor = self.own(nodes) + self.message(attention.softmax(dim=-1) @ nodes)
        return nodes + change.relu()
