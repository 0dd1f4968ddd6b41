"""A classifier's answers on a site's test data, counted by class. They show what it has, so they stay at the site."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, Self

from .schema import Frozen


class Confusion(Frozen):
    format: Literal[1] = 1
    cells: list[tuple[str, str, int]]
    """A true class, an answer, and how often those met. A pair that never did is left out."""
    classes: list[str]

    @classmethod
    def of(cls, truths: Iterable[int], answers: Iterable[int], classes: Sequence[str]) -> Self:
        counts = sorted(Counter(zip(truths, answers, strict=True)).items())
        cells = [(classes[truth], classes[answer], count) for (truth, answer), count in counts]
        return cls(cells=cells, classes=[*classes])
