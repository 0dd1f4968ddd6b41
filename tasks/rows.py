"""A table's rows as tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Rows:
    features: Tensor
    labels: Tensor

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        return cls(torch.cat([part.features for part in parts]), torch.cat([part.labels for part in parts]))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, which: Any) -> "Rows":
        return Rows(self.features[which], self.labels[which])

    def thinned(self, most: int) -> "Rows":
        """At most that many, evenly spread."""
        return self[:: -(-len(self) // most)]
