"""Paper 5's error (eq 6) as a function of some hidden units' weights, with its derivatives (eqs 7-19)."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

_BLOCK = 2**19
"""How many numbers a block of rows may grow to. That fits a core's cache, and no memory grows with the rows."""
_SAMPLED, _FEWEST_SAMPLED = 12, 1024
"""For the curvature: the residuals for each weight, and the least number of rows."""


class Fit:
    """The weights are one vector: each unit's inputs and bias, then each output's units and bias.

    It computes in the type of `inputs`, and adds the blocks up in that of the weights.
    """

    def __init__(self, inputs: Tensor, targets: Tensor, offsets: Tensor, *, units: int, squashed: bool) -> None:
        """`inputs` end in a column of ones. `offsets` are what the other units add to the outputs."""
        self._inputs, self._targets, self._offsets = inputs, targets, offsets
        self._units, self._squashed = units, squashed
        self.rows, self.residuals = len(targets), targets.numel()

    def split(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        inner, outer = weights.tensor_split([self._units * self._inputs.shape[1]])
        return inner.view(self._units, -1), outer.view(-1, self._units + 1)

    def loss(self, weights: Tensor) -> float:
        blocks = self._forward(weights, self._units)
        return sum(float((outputs - targets).square().sum()) for *_, outputs, targets in blocks) / (2 * self.rows)

    def slope(self, weights: Tensor, rows: Tensor | None = None) -> tuple[float, Tensor]:
        total, gradient = weights.new_zeros(()), torch.zeros_like(weights)
        (by_inner, by_outer), outer = self.split(gradient), self.split(weights)[1][:, :-1].to(self._inputs)
        for inputs, hidden, outputs, targets in self._forward(weights, 4 * self._units, rows):
            errors = outputs - targets
            total += errors.square().sum(dtype=total.dtype)
            errors = _through_sigmoid(errors, outputs) if self._squashed else errors
            by_outer[:, :-1] += errors.T @ hidden
            by_outer[:, -1] += errors.sum(dim=0)
            by_inner += _through_sigmoid(errors @ outer, hidden).T @ inputs
        count = self.rows if rows is None else len(rows)
        return float(total) / (2 * count), gradient / count

    def curvature(self, weights: Tensor) -> Tensor:
        """A block of one output's Jacobian at a time. That output's weights scale its columns afterwards.

        Of many rows it takes a sample. That only steers the step: the gradient, and so the optimum, rest on all.
        """
        inner, outer = self.split(weights)
        count = min(self.rows, max(_FEWEST_SAMPLED, _SAMPLED * len(weights) // len(outer)))
        first, width = inner.numel(), inner.numel() + self._units + 1
        total, places = weights.new_zeros(len(weights), len(weights)), torch.arange(width, device=weights.device)
        columns = functional.pad(outer[:, :-1].repeat_interleave(inner.shape[1], dim=1), (0, width - first), value=1)
        for output, scale in enumerate(columns):
            square = weights.new_zeros(width, width)
            rows = torch.randint(self.rows, [count]).to(weights.device) if count < self.rows else None
            for inputs, hidden, outputs, _ in self._forward(weights, min(width, 512), rows):
                slopes = outputs[:, output, None] * (1 - outputs[:, output, None]) if self._squashed else inputs[:, -1:]
                by_inner = ((slopes * hidden * (1 - hidden))[:, :, None] * inputs[:, None]).flatten(1)
                jacobian = torch.hstack([by_inner, slopes * hidden, slopes])
                square += jacobian.T @ jacobian
            own = places + (places >= first) * output * (self._units + 1)
            total[own[:, None], own] += square * scale * scale[:, None]
        return total / count

    def _forward(self, weights: Tensor, width: int, rows: Tensor | None = None) -> Iterator[tuple[Tensor, ...]]:
        inner, outer = self.split(weights.to(self._inputs))
        columns = (self._inputs, self._offsets, self._targets)
        blocks = (torch.split(each if rows is None else each[rows], max(1, _BLOCK // width)) for each in columns)
        for inputs, offsets, targets in zip(*blocks, strict=True):
            hidden = (inputs @ inner.T).sigmoid_()
            outputs = torch.addmm(offsets + outer[:, -1], hidden, outer[:, :-1].T)
            yield inputs, hidden, outputs.sigmoid_() if self._squashed else outputs, targets


def _through_sigmoid(errors: Tensor, values: Tensor) -> Tensor:
    return errors.mul_(values).mul_(1 - values)
