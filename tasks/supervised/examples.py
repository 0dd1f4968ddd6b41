"""A site's examples, cleaned and cut into training, validation and test."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..cleaner import Cleaner
from ..split import Labels
from .source import Source, fill


@dataclass(frozen=True, eq=False, slots=True)
class Row:
    """One example. It is read from its data set each time, which may augment it."""

    source: Source
    index: int
    target: Any
    """As the loss takes it."""
    fingerprint: bytes = b""
    """Its input's."""
    missing: int = 0
    """How many values its input lacks."""


class Part(Dataset[tuple[Any, ...]]):
    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls([row for part in parts for row in part.rows])

    @classmethod
    def of_inputs(cls, inputs: Iterable[Any]) -> Self:
        """Examples that have no target."""
        source = Source.of([(each, 0) for each in inputs])
        return cls([Row(source, index, 0) for index in source.indices])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, place: int) -> tuple[Any, ...]:
        return self.__getitems__([place])[0]

    def __getitems__(self, places: list[int]) -> list[tuple[Any, ...]]:
        """A data loader asks for a batch at once."""
        rows = [self.rows[place] for place in places]
        examples = [(*row.source.dataset[row.index][:-1], row.target) for row in rows]
        return [
            tuple(fill(each, row.source.means)) if row.missing else each
            for each, row in zip(examples, rows, strict=True)
        ]

    def only(self, places: Labels | Sequence[int]) -> Self:
        return type(self)([self.rows[place] for place in places])

    def draw(self, count: int) -> Tensor:
        """That many places in random order, each as often as the next unless a loader weighs them."""
        if any(row.source.chances is not None for row in self.rows):
            chances = [1.0 if row.source.chances is None else row.source.chances[row.index] for row in self.rows]
            return torch.tensor(chances).multinomial(count, replacement=True)
        return torch.cat([torch.randperm(len(self)) for _ in range(-(-count // len(self)))])[:count]

    def batches(self, places: Sequence[Tensor], device: torch.device) -> Iterator[Any]:
        source, sampler = self.rows[0].source, [each.tolist() for each in places]
        pinned = device.type == "cuda"
        return iter(DataLoader(self, batch_sampler=sampler, pin_memory=pinned, **source.settings))


@dataclass(frozen=True)
class Examples:
    train: Part
    validation: Part
    test: Part
    cleaner: Cleaner
    device: torch.device
    poison: Callable[[Tensor], Tensor] | None = None
    """What a simulated attack does to a batch's targets."""
