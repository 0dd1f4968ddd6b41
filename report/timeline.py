"""Who trained, waited and spoke when. The ledger's blocks give the times, and the sites claim how long they trained."""

from dataclasses import dataclass
from typing import Literal

from ..ledger.log import Log
from ..proto.records import Founding, Intake, Update


@dataclass(frozen=True)
class Spell:
    """One update, in seconds from the run's founding."""

    site: str
    began: float
    trained: float
    closed: float
    """When its round did."""
    fate: Literal["spoke", "refused"]


def spells(log: Log, last: int = 0) -> list[Spell]:
    """Those of the `last` so many rounds, or of all."""
    founded = log.transcript.run[Founding].milliseconds
    times = [0, *(max(0, block.milliseconds - founded) / 1000 for block in log.checkpoints)]
    found = []
    for round, closed in [*zip(log.transcript.closed, times[1:], strict=False)][-last:]:
        offers = [(site, offer) for site, own in round.offers.items() for offer in own]
        taken = round[Intake].sites
        claims = [(site, offer.base, offer.milliseconds, offer is round.offers[site][-1]) for site, offer in offers]
        claims = claims or [(site, round.number - 1, round.all(Update)[site].milliseconds, True) for site in taken]
        for site, base, milliseconds, stands in claims:
            trained = min(closed, times[base] + milliseconds / 1000)
            found.append(Spell(site, times[base], trained, closed, "spoke" if stands and site in taken else "refused"))
    return found
