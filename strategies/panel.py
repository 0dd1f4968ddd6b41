"""A round's sites as judges of each other, such that no minority of them can sway a finding."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..crypto.fixed import Floats
from .base import Evidence
from .quality import granted

_COPY = (0.93, 0.85)
"""How far a pair's cosine lies from the usual one towards 1: from surely a copy to surely not."""
DOUBTED = 0.001
"""The least trust short of none. It rounds to no weight, unless the sum needs the site as a contributor."""


def ramp(values: Floats, full: float, none: float) -> Floats:
    return np.clip((values - none) / (full - none), 0, 1)


@dataclass(frozen=True)
class Panel:
    voices: Floats
    """How much each site counts. Copies have one voice between them."""
    copying: Floats
    """For each pair, 1 if they are copies of each other or the same site."""
    anchor: int | None
    """If there is one, it speaks for all."""

    @classmethod
    def plain(cls, evidence: Evidence) -> Self:
        sites, anchor = evidence.sites, evidence.anchor
        return cls(np.ones(len(sites)), np.eye(len(sites)), sites.index(anchor) if anchor in sites else None)

    def with_copies(self, cosines: Floats) -> Self:
        usual = np.median(granted(cosines))
        copying = np.maximum(ramp((cosines - usual) / (1.001 - usual), *_COPY), self.copying)
        return replace(self, voices=1 / copying.sum(axis=1), copying=copying)

    def heeding(self, trust: Floats) -> Self:
        return replace(self, voices=self.voices * trust)

    def best(self, ratings: Floats) -> Self:
        """The majority that the majority rates highest, and of it only those who have a voice."""
        count = len(ratings)
        if self.anchor is not None:
            return replace(self, voices=np.eye(count)[self.anchor])
        rank = 2 * (self.voices <= DOUBTED) - granted(ratings - (1 - np.eye(count)) * self.copying)
        return self.heeding((rank <= _median(rank, 1 / self.copying.sum(axis=1)) + 1e-9).astype(float))

    def rate(self, ratings: Floats) -> Floats:
        """The mean rating of each site. None rates itself or its copy, so a sole judge gets the best rating."""
        others = 1 - self.copying
        total = self.voices @ others
        means: Floats = self.voices @ (ratings * others) / total.clip(1e-300)
        return np.where(total > 0, means, means[total > 0].max(initial=0))

    def mean(self, values: Floats) -> float:
        return float(np.average(values, weights=self.voices))

    def typical(self, values: Floats) -> float:
        """The value that more than half the voices do not exceed; or the anchor's."""
        return _median(values, self.voices) if self.anchor is None else float(values[self.anchor])

    def lowest_for_majority(self, values: Floats) -> float:
        """The lowest limit that lets in a majority, or all who have a voice. With an anchor, three will do."""
        order = [index for index in np.argsort(values) if self.voices[index]]
        before = np.cumsum(self.voices[order]) - self.voices[order]
        return float(values[order][before < (len(values) // 2 if self.anchor is None else 2) + 0.5].max(initial=0))


def _median(values: Floats, voices: Floats) -> float:
    order = np.argsort(values)
    return float(values[order][np.cumsum(voices[order]) > (0.5 + 1e-9) * voices.sum()][0])
