"""What both sides work out once the models are committed: their accuracy, and each provider's contribution."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..crypto.counts import Counts
from ..proto.trades import Appraisal
from . import parcels
from .forest import Forest
from .model import Brief
from .tally import Answers, Level, Whole

_UNIT = 10**6
"""Shares are whole millionths, so that every machine gets the same sums."""
_MARGIN = 3
"""In standard errors: how far above chance a provider's labels must be to count at all."""


@dataclass(frozen=True)
class Evaluation:
    """The requestor's test rows, as their answers to the questions."""

    answers: Answers
    labels: Whole

    def to_bytes(self, salt: bytes) -> bytes:
        """The salt keeps anyone from trying guesses against the hash."""
        return parcels.pack(answers=np.packbits(self.answers, axis=1), labels=self.labels, salt=salt)

    @classmethod
    def parse(cls, parcel: bytes, brief: Brief) -> "Evaluation":
        with parcels.unpacked(parcel, "the evaluation set") as arrays:
            answers = np.unpackbits(arrays["answers"], axis=1, count=len(brief.questions))
            if answers.ndim != 2 or not len(answers):
                raise ValueError
            return cls(answers, parcels.whole(arrays["labels"], 0, len(brief.classes), len(answers)))

    def appraise(
        self, purchase: str, before: Forest, after: Forest, levels: Sequence[Level], totals: Mapping[str, list[Counts]]
    ) -> Appraisal:
        """`totals` are what each provider answered at each level."""
        hits = [int((forest.predict(self.answers) == self.labels).sum()) for forest in (before, after)]
        contributions = {name: self.contribution(levels, own) for name, own in totals.items()}
        return Appraisal(
            purchase=purchase, rows=len(self.labels), before=hits[0], after=hits[1], contributions=contributions
        )

    def contribution(self, levels: Sequence[Level], totals: list[Counts]) -> int:
        """The provider's rows, times how much more often than by chance those beside a test row have its label.

        Beside it are those in the deepest node on its way that the provider answered for. So it falls in step with
        eq 9's quality, and is 0 for random labels.
        """
        if not (totals and (rows := int(totals[0][0].sum()))):
            return 0
        size = trees = len(levels[0].wanted)
        tests, nodes = np.tile(np.arange(len(self.labels)), trees), np.arange(trees).repeat(len(self.labels))
        going, shares, chance = np.arange(len(tests)), np.zeros(len(tests), np.int64), None
        for level, counts in zip(levels, totals, strict=False):
            if len(level.parents):
                found, splits = _among(level.parents, nodes)
                going = going[found]
                nodes = size + 2 * splits + self.answers[tests[going], level.questions[splits]]
                size += 2 * len(level.parents)
            found, places = _among(level.wanted, nodes)
            going, nodes, sums = going[found], nodes[found], counts.sum(axis=1, dtype=np.int64)[places]
            alike = counts[places, self.labels[tests[going]]].astype(np.int64)
            shares[going] = np.where(sums, _UNIT * alike // sums.clip(1), shares[going])
            chance = int(shares.sum()) // len(shares) if chance is None else chance
        assert chance is not None
        variance = chance * (_UNIT - chance) * (rows + len(self.labels)) // (rows * len(self.labels))
        return rows * max(0, int(shares.sum()) // len(shares) - chance - _MARGIN * math.isqrt(variance))


def _among(rising: Whole, nodes: Whole) -> tuple[Whole, Whole]:
    """Which of `nodes` are in `rising`, and where."""
    found = np.flatnonzero(np.isin(nodes, rising))
    return found, np.searchsorted(rising, nodes[found])
