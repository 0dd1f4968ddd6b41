"""Counting one party's rows by class, for a level of nodes at a time."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ..crypto.counts import Counts
from ..crypto.fixed import stream

Whole = NDArray[np.int64]
Answers = NDArray[np.uint8]
"""By row and question: 1 for yes."""
_MOST_CELLS = 2**25
"""The counts of one level."""


@dataclass(frozen=True)
class Level:
    """What a grower wants to know next. Nodes count from the roots; each split adds two, for no and for yes."""

    parents: Whole
    questions: Whole
    """The splits that it has made since the last level."""
    wanted: Whole
    """The new nodes that it may split, in rising order."""
    asked: Whole | None
    """For each of those, the questions to count by, unless that is all."""

    @classmethod
    def of(cls, number: int, parents: Whole, questions: Whole, wanted: Whole, *, trees: int, total: int) -> "Level":
        """A forest's nodes each draw a few of the `total` questions."""
        if trees == 1:
            return cls(parents, questions, wanted, None)
        few = _breadth(trees, total)
        draws = stream(b"bract forest v1 %d" % number, 4 * few * len(wanted)).view("<u4")
        return cls(parents, questions, wanted, (draws % total).astype(np.int64).reshape(len(wanted), few))


def _breadth(trees: int, total: int) -> int:
    """How many questions a node is counted by."""
    return total if trees == 1 else min(total, max(4, math.isqrt(total)))


def most_wanted(trees: int, total: int, classes: int) -> int:
    """How many nodes a level can have counted."""
    return max(trees, _MOST_CELLS // (classes * _breadth(trees, total)))


class Tally:
    """It follows its rows down the trees. It counts no child of a split that leaves either under `fewest` rows."""

    def __init__(self, answers: Answers, labels: Whole, classes: int, trees: int, fewest: int = 0) -> None:
        self._answers, self._labels, self._classes, self._fewest = answers, labels, classes, fewest
        self._wide = answers.astype(np.int32) if trees == 1 else np.empty((0, 0), np.int32)
        self._rows = np.tile(np.arange(len(labels) * (len(labels) >= fewest)), trees)
        self._nodes, self.size = np.arange(trees).repeat(len(self._rows) // trees), trees

    def count(self, level: Level) -> tuple[Counts, Counts]:
        """By wanted node and class: its rows; and by question too, those that say yes."""
        if len(level.parents):
            self._descend(level)
        places = self._keep(level.wanted)
        cells, count = places * self._classes + self._labels[self._rows], len(level.wanted) * self._classes
        yes: Any
        if level.asked is None:
            yes = csr_array((np.ones(len(cells), np.int32), (cells, self._rows)), (count, len(self._wide))) @ self._wide
        else:
            spread = csr_array((np.ones(len(cells), np.int32), (cells, np.arange(len(cells)))), (count, len(cells)))
            flat = level.asked[places] + (self._rows * self._answers.shape[1])[:, None]
            yes = spread @ self._answers.take(flat)
        totals = np.bincount(cells, minlength=count).astype(np.int32)
        return totals.reshape(-1, self._classes), yes.reshape(len(level.wanted), self._classes, yes.shape[1])

    def _descend(self, level: Level) -> None:
        splits = self._keep(level.parents)
        children = 2 * splits + self._answers[self._rows, level.questions[splits]]
        allowed = np.bincount(children, minlength=2 * len(level.parents)).reshape(-1, 2).min(axis=1) >= self._fewest
        self._rows, self._nodes = self._rows[allowed[splits]], self.size + children[allowed[splits]]
        self.size += 2 * len(level.parents)

    def _keep(self, nodes: Whole) -> Whole:
        """Drop for good the rows that are in none of `nodes`. Returns each other's place among those."""
        places = np.full(self.size, -1)
        places[nodes] = np.arange(len(nodes))
        kept = (found := places[self._nodes]) >= 0
        self._rows, self._nodes = self._rows[kept], self._nodes[kept]
        return found[kept]
