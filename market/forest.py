"""Grown trees: their answers, their bytes, and a tree as rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..crypto.counts import Counts
from ..proto.trades import MOST_LEVELS, MOST_TREES
from . import parcels
from .questions import Question
from .tally import Answers, Whole

_BATCH = 4096


@dataclass(frozen=True)
class Forest:
    """One tree or more. The first nodes are their roots."""

    trees: int
    asks: Whole
    """Each node's question; -1 in a leaf."""
    children: Whole
    """Its child for no. That for yes comes next."""
    votes: NDArray[np.uint8]
    """By node and class. They are whole, so that every machine gets the same answers."""

    def predict(self, answers: Answers) -> Whole:
        labels = []
        for some in np.split(answers, range(_BATCH, len(answers), _BATCH)):
            nodes, rows = np.tile(np.arange(self.trees), (len(some), 1)), np.arange(len(some))[:, None]
            for _ in range(MOST_LEVELS):
                if (asks := self.asks[nodes]).max(initial=-1) < 0:
                    break
                nodes = np.where(asks < 0, nodes, self.children[nodes] + some[rows, asks])
            labels.append(self.votes[nodes].sum(axis=1, dtype=np.int64).argmax(axis=1))
        return np.concatenate(labels)

    @property
    def arrays(self) -> parcels.Arrays:
        asks, children = self.asks.astype(np.int32), self.children.astype(np.int32)
        return {"trees": np.array([self.trees]), "asks": asks, "children": children, "votes": self.votes}

    @classmethod
    def of(cls, arrays: parcels.Arrays, questions: int, classes: int) -> "Forest":
        """Raises `ValueError` or `KeyError` unless they are a forest's."""
        asks, votes = parcels.whole(arrays["asks"], -1, questions), arrays["votes"]
        (trees,) = parcels.whole(arrays["trees"], 1, min(MOST_TREES, len(asks)) + 1, 1)
        if votes.dtype != np.uint8 or votes.shape != (len(asks), classes):
            raise ValueError
        return cls(int(trees), asks, parcels.whole(arrays["children"], 0, max(1, len(asks) - 1), len(asks)), votes)

    def rules(self, questions: Sequence[Question], classes: Sequence[str], counts: Counts) -> Iterator[str]:
        """A line for each leaf of the first tree, from the one with the most rows."""
        paths, leaves = [(0, dict[object, str]())], []
        while paths:
            node, path = paths.pop()
            if (asked := self.asks[node]) < 0:
                leaves.append((-int(counts[node].sum()), node, path))
            else:
                question = questions[asked]
                # A later edge on the same side of a column is the tighter, and takes the earlier one's place.
                about = asked if question.also or question.above is None else question.column
                for yes in (False, True):
                    paths.append((self.children[node] + yes, path | {(about, yes): question.words(yes, questions)}))
        for rows, node, path in sorted(leaves):
            label = self.votes[node].argmax()
            condition = " AND ".join(path.values()) or "anything"
            yield f"IF {condition} THEN {classes[label]} ({counts[node, label]} of {-rows} rows)"
