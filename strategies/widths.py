"""Paper 5's sites of different width. A hidden unit's sum must hide each of its holders, as any sum must."""

import math
from collections.abc import Mapping

from ..proto.records import Intake, Opening, Ready, Update, Weighing
from ..proto.transcript import Round, Transcript
from . import rules

_REMEMBERED = 3
"""After a round whose weights would not hide some units, this many rounds go without them."""


class Widths:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript, self._claims = transcript, dict[str, int]()

    def opening(self, sites: list[str]) -> int:
        """The most units that those sites would hide, with even weights and with those of the last rounds."""
        transcript, fewest = self._transcript, self._fewest
        claims = {site: ready.width for site, ready in transcript.run.all(Ready).items()} | self._claims
        lately = (rules.integer_weights(each[Weighing].quality, fewest) for each in transcript.closed[-_REMEMBERED:])
        width = min(_hidden(weights, claims, fewest) for weights in (dict.fromkeys(sites, 1), *lately))
        return int(width) if fewest > 1 and math.isfinite(width) else 0

    def hides(self, round: Round, weights: Mapping[str, int]) -> bool:
        """Whether a sum with these weights singles out no holder of any unit that the round shares."""
        claims = {site: round.all(Update)[site].width for site in weights}
        widest = max((claim or math.inf for claim in claims.values()), default=0)
        return _hidden(weights, claims, self._fewest) >= min(round[Opening].width or math.inf, widest)

    def close(self, round: Round) -> None:
        self._claims |= {site: round.all(Update)[site].width for site in round[Intake].sites}

    @property
    def _fewest(self) -> int:
        charter = self._transcript.charter
        return rules.fewest_holders(charter.terms, len(charter.members))


def _hidden(weights: Mapping[str, int], claims: Mapping[str, int], fewest: int) -> float:
    """The units that all hold are the round's own rule's to hide."""
    held = {site: claims[site] or math.inf for site in weights if site in claims}
    safe, *wider = sorted({*held.values()}) or [math.inf]
    for width in wider:
        if not rules.hide_each_other([weights[site] for site in held if held[site] >= width], fewest):
            break
        safe = width
    return safe
