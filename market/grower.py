"""ID3 and paper 4's improved ID3, a level at a time, from class counts alone: whoever holds the rows."""

from typing import Literal

import numpy as np

from ..crypto.counts import Counts
from ..crypto.fixed import Floats
from ..proto.trades import MOST_LEVELS
from .forest import Forest
from .tally import Answers, Level, Tally, Whole, most_wanted

Criterion = Literal["id3", "improved"]
_LEAST_GAIN = 0.01
"""In nats, over all of a node's rows."""
_STRAY = 0.02
"""In a single tree, a node in which no other class has this share is pure but for wrong labels."""
_MOST_PRIOR, _ROWS_A_PRIOR = 20, 2000
_AMPLE_ROWS = 1000
"""From that many rows, a split must get one more of them right to outlast the pruning."""
_RISKY, _ROOMY = 0.3, 2
"""In a node of that many times the safe rows, a split that risks a refusal counts for this share of its gain."""
_FLOOR = 0.01
"""A vote is the logarithm of a class's share, plus this."""


class Grower:
    def __init__(self, trees: int, questions: int, classes: int, criterion: Criterion, safe: float = 0) -> None:
        """A child of fewer than `safe` rows is likely to make a provider refuse its split."""
        self._safe = safe if trees == 1 else 0
        self._trees, self._questions, self._criterion = trees, questions, criterion
        self._most_wanted = most_wanted(trees, questions, classes)
        self.levels = [Level.of(0, none := np.zeros(0, np.int64), none, np.arange(trees), trees=trees, total=questions)]
        self.counts: Counts = np.zeros((trees, classes), np.int32)
        """By node and class. A child's follow from its parent's counts by question."""
        self._estimates: Floats = np.zeros((trees, classes))
        """The same, as the rates below give them. They label the leaves."""
        self._rates: Floats | None = None
        """In a single tree, for each wanted node's parent: by class and question, the share that says yes."""

    @property
    def level(self) -> Level | None:
        """What it needs to know next, until the trees are grown."""
        return self.levels[-1] if len(self.levels[-1].wanted) else None

    def take(self, totals: Counts, yes: Counts) -> None:
        """Split each wanted node by its best question. The counts are as `Tally.count` gives them."""
        level, no = self.levels[-1], totals[:, :, None] - yes
        if len(self.levels) == 1:
            self.counts, self._estimates = totals, totals.astype(float)
        # Among hundreds of questions, a few rows favour one by luck. So the parent's rates count as some more rows.
        weight = min(_MOST_PRIOR, self.counts[0].sum() / _ROWS_A_PRIOR) if self._rates is not None else 0
        rates = (yes + weight * (0 if self._rates is None else self._rates)) / (totals + weight).clip(1e-9)[:, :, None]
        rows = self._estimates[level.wanted] if self._trees == 1 else totals
        sides = np.stack([(1 - rates).clip(0), rates]) * rows[:, :, None]
        scores = gains(sides)
        scores[(scores < _LEAST_GAIN) | ~(yes.any(axis=1) & no.any(axis=1))] = 0
        # A refusal costs the larger child that provider's rows too.
        smaller = np.minimum(yes.sum(axis=1), no.sum(axis=1))
        scores[(smaller < self._safe) & (totals.sum(axis=1, keepdims=True) > _ROOMY * self._safe)] *= _RISKY
        if self._criterion == "improved":
            scores = comprehensive(scores, sides)
        places = np.flatnonzero(scores.any(axis=1))
        best, classes = scores.argmax(axis=1)[places], totals.shape[1]
        children = np.stack([no[places, :, best], yes[places, :, best]], axis=1).reshape(-1, classes)
        impure = self._impure(children)[: self._most_wanted * (len(self.levels) < MOST_LEVELS)]
        self._rates = rates[places[impure // 2]] if self._trees == 1 else None
        wanted, self.counts = len(self.counts) + impure, np.vstack([self.counts, children])
        self._estimates = np.vstack([self._estimates, sides[:, places, :, best].reshape(-1, classes)])
        chosen = best if level.asked is None else level.asked[places, best]
        number, total = len(self.levels), self._questions
        self.levels.append(Level.of(number, level.wanted[places], chosen, wanted, trees=self._trees, total=total))

    def forest(self) -> tuple[Forest, Counts]:
        """The trees, and each of their nodes' counts. A single tree is pruned."""
        asks, children = np.full(len(self.counts), -1), np.zeros(len(self.counts), np.int64)
        rows, size = self._estimates, self._trees
        shares = rows / rows.sum(axis=1, keepdims=True).clip(1)
        for level in self.levels:
            new = slice(size, size := size + 2 * len(level.parents))
            asks[level.parents], children[level.parents] = level.questions, np.arange(new.start, size, 2)
            # The parent counts as one more row, which breaks ties.
            shares[new] = (rows[new] + shares[level.parents.repeat(2)]) / (rows[new].sum(axis=1, keepdims=True) + 1)
        votes = np.rint(255 * np.log1p(shares / _FLOOR) / np.log1p(1 / _FLOOR)).astype(np.uint8)
        if self._trees == 1:
            self._prune(asks, children, votes.argmax(axis=1))
        kept = np.arange(len(asks)) < self._trees
        for level in self.levels:
            split = level.parents[kept[level.parents] & (asks[level.parents] >= 0)]
            kept[children[split]] = kept[children[split] + 1] = True
        children = np.where(asks >= 0, kept.cumsum()[children] - 1, 0)
        return Forest(self._trees, asks[kept], children[kept], votes[kept]), self.counts[kept]

    def _impure(self, children: Counts) -> Whole:
        """Those in which a second class has enough rows. A rare class needs a smaller share."""
        overall = self.counts[0] / max(1, int(self.counts[0].sum()))
        least = children.sum(axis=1, keepdims=True) * np.minimum(_STRAY, overall / 3) * (self._trees == 1)
        return np.flatnonzero((children >= least.clip(1)).sum(axis=1) > 1)

    def _prune(self, asks: Whole, children: Whole, labels: Whole) -> None:
        penalty, worth = min(1, self.counts[0].sum() / _AMPLE_ROWS), np.zeros(len(asks))
        for nodes in (level.parents for level in reversed(self.levels)):
            both = children[nodes] + np.array([[0], [1]])
            won = self._estimates[both, labels[both]] - self._estimates[both, labels[nodes]] + worth[both]
            worth[nodes] = (won.sum(axis=0) - penalty).clip(0)
            asks[nodes[worth[nodes] == 0]] = -1


def gains(sides: Floats) -> Floats:
    """Eqs 5-7 by node and question: the information gain in nats, times the node's rows.

    `sides` are the rows by answer, node, class and question.
    """

    def order(rows: Floats) -> Floats:
        sizes = rows.sum(axis=-2)
        found: Floats = (rows * np.log(rows.clip(1e-300))).sum(axis=-2) - sizes * np.log(sizes.clip(1e-300))
        return found

    gain: Floats = order(sides).sum(axis=0) - order(sides[..., :1].sum(axis=0))
    return gain


def comprehensive(gain: Floats, sides: Floats) -> Floats:
    """Step 3: the gain times the product of all other questions' weighted relationship degrees (eqs 3 and 4).

    That is the product of all, which a node's questions share, over the question's own. So nothing underflows.
    """
    scores: Floats = gain / abs(2 * sides.max(axis=2) - sides.sum(axis=2)).mean(axis=0).clip(0.5)
    return scores


def grow(answers: Answers, labels: Whole, classes: int, trees: int = 1, criterion: Criterion = "id3") -> Grower:
    """On rows that are all in one place."""
    grower, tally = Grower(trees, answers.shape[1], classes, criterion), Tally(answers, labels, classes, trees)
    while level := grower.level:
        grower.take(*tally.count(level))
    return grower
