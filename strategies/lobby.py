"""The offers of an asynchronous run, and what the ledger has shown of the sites that make them."""

from collections import Counter
from collections.abc import Container

from ..proto.records import Intake, Offer, Opening, Outcome, Ready, Weighing
from ..proto.transcript import Offers, Round, Transcript
from .asynchronous import Asynchronous, Pace, Waiting

_NEGLIGIBLE = 0.01
"""As a share of the round's highest quality."""


class Lobby:
    def __init__(self, transcript: Transcript, strategy: Asynchronous) -> None:
        self._transcript, self.strategy = transcript, strategy
        self._last: dict[str, Round] = {}
        """The last closed round that took in each site's update."""
        self._probation: Counter[str] = Counter()
        """How many useful updates a site must give before it counts towards a round again."""
        self._spoilt: Counter[str] = Counter()

    @property
    def fewest(self) -> int:
        """Also where a sum needs to hide nobody, or one fast site would make rounds by itself."""
        charter = self._transcript.charter
        return min(charter.terms.min_contributors, len(charter.members))

    def is_too_old(self, offer: Offer, round: int) -> bool:
        return offer.staleness(round) > self.strategy.oldest

    def offering(self, sites: list[str], round: int) -> list[str]:
        offers = self._offers(round)
        return [site for site in sites if site in offers and not self.is_too_old(offers[site][-1], round)]

    def refused(self, sites: list[str], round: int) -> list[str]:
        offers = self._offers(round)
        return [site for site in sites if any(self.is_too_old(offer, round) for offer in offers.get(site, ()))]

    def is_unheard(self, site: str) -> bool:
        return site not in self._last

    def waiting(self, eligible: list[str], connected: Container[str], seconds: float) -> Waiting:
        members, round = self._training(eligible), len(self._transcript.rounds) + 1
        sites = [site for site in self.offering(members, round) if site in connected]
        offers = {site: last.offers.get(site) for site, last in self._last.items()} | self._transcript.offers
        claims = [own[-1].milliseconds / 1000 for site in members if (own := offers.get(site))]
        return Waiting(
            round=round,
            members=members,
            sites=sites,
            trusted=[site for site in sites if not self._probation[site]],
            fewest=self.fewest,
            seconds=seconds,
            usual=sorted(claims or [0])[: len(members) // 2 + 1][-1],
        )

    def paces(self, eligible: list[str], round: Round) -> dict[str, Pace]:
        """As they stand when `round` closes."""
        before = self._transcript.round(round.number - 1).get(Outcome)
        resting, useless = before.resting if before else [], _useless(round)

        def pace(site: str) -> Pace:
            last = round if site in round[Intake].sites else self._last.get(site)
            offer = last.offers[site][-1] if last and site in last.offers else None
            return Pace(
                compute=offer.milliseconds / 1000 / max(1, offer.passes) if offer else 0,
                link=last[Intake].milliseconds.get(site, 0) / 1000 if last else 0,
                moved=min(offer.moved, 2) if offer else 0,
                quiet=round.number - (last.number if last else 0),
                is_trusted=not (self._probation[site] or site in useless),
                is_idle=(last is round or site in resting) and site not in self._transcript.offers,
                has_rested=site in resting,
            )

        return {site: pace(site) for site in self._training(eligible)}

    def close(self, round: Round) -> None:
        """Each round that a site leaves with too few to open doubles its probation, so that it cannot stall a run."""
        self._last |= dict.fromkeys(round[Intake].sites, round)
        useless = _useless(round)
        for site in round[Opening].sites:
            if site not in useless:
                self._probation[site] = max(0, self._probation[site] - 1)
                continue
            self._spoilt[site] += not round[Weighing].weights
            self._probation[site] = max(self._probation[site], 2 ** self._spoilt[site])

    def _offers(self, round: int) -> Offers:
        transcript = self._transcript
        return transcript.offers if round > len(transcript.rounds) else transcript.round(round).offers

    def _training(self, eligible: list[str]) -> list[str]:
        ready = self._transcript.run.all(Ready)
        return [site for site in eligible if site not in ready or ready[site].trains]


def _useless(round: Round) -> set[str]:
    quality = round[Weighing].quality
    least = _NEGLIGIBLE * max(quality.values(), default=0)
    return {*round[Intake].left_out, *round[Weighing].unfit, *(site for site in quality if quality[site] <= least)}
