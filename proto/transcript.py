"""A ledger's records, filed by round, kind and author."""

import statistics
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from .charter import Charter
from .config import SERVER
from .contract import Contract
from .errors import Refused, listed
from .membership import MEMBERSHIP, Membership
from .records import (
    Amendment,
    Census,
    Challenge,
    Code,
    Dealing,
    End,
    Entry,
    Founding,
    Intake,
    Keys,
    Offer,
    Opening,
    Outcome,
    Ready,
    Record,
    RoundRecord,
    RunRecord,
    Sketch,
    Statistics,
    Update,
    Weighing,
)
from .trades import Trade

R = TypeVar("R", bound=RunRecord | RoundRecord)
Offers = dict[str, list[Offer]]
"""By site. The last one stands."""
MOST_OFFERS = 2
"""By a site for a round: one from too old a model, and one more."""


class Round:
    """The records of one round. An author has at most one of each kind."""

    def __init__(self, number: int, charter: Charter, keys: Keys | None = None, offers: Offers | None = None) -> None:
        """The charter and the keys are those in force when the round opened, and the offers those made for it."""
        self.number, self.charter, self.keys, self.offers = number, charter, keys, offers or {}
        self._records: defaultdict[type, dict[str, Any]] = defaultdict(dict)

    def __str__(self) -> str:
        title = f"Round {self.number} of {self.charter.terms.rounds}"
        if not (outcome := self.get(Outcome)):
            return f"{title} is open."
        shares = listed(f"{site} {share:.0%}" for site, share in self[Weighing].shares.items())
        return f"{title} is {outcome.verdict}: {outcome.reason or shares}."

    def all(self, kind: type[R]) -> dict[str, R]:
        """The records of a kind, by author."""
        return self._records[kind]

    def get(self, kind: type[R]) -> R | None:
        """The record of a kind that has only one author, if it is there yet."""
        return next(iter(self.all(kind).values()), None)

    @property
    def heading(self) -> str | None:
        """The hash of the heading that the round's guide has signed."""
        guide = challenge.guide if (challenge := self.get(Challenge)) else None
        return self.all(Sketch)[guide].heading if guide in self.all(Sketch) else None

    @property
    def typical_size(self) -> float | None:
        """The median of the sizes that were claimed for the updates that it took in."""
        sizes = [self.all(Update)[site].examples for site in intake.sites] if (intake := self.get(Intake)) else []
        return statistics.median(sizes) if sizes else None

    def staleness(self, site: str) -> int:
        return self.offers[site][-1].staleness(self.number) if site in self.offers else 0

    def __getitem__(self, kind: type[R]) -> R:
        if (record := self.get(kind)) is None:
            raise Refused(f"round {self.number} has no {kind.__name__.lower()} on record")
        return record


class Transcript:
    def __init__(self, charter: Charter) -> None:
        """Any of the run's charters will do."""
        self.membership = Membership(charter)
        self.run = Round(0, charter)
        self.rounds: list[Round] = []
        self.offers: Offers = {}
        """Those for the next round."""
        self.contract = Contract(charter.terms.market) if charter.terms.market else None
        self.codes: list[tuple[int, str]] = []
        """Each code that a plug-in strategy has had, with the first round that it weighed."""

    @property
    def charter(self) -> Charter:
        return self.membership.charter

    @property
    def model(self) -> str | None:
        """The model that the members should hold, once a round has opened."""
        return (self.rounds[-1].get(Outcome) or self.rounds[-1][Opening]).model if self.rounds else None

    @property
    def code(self) -> str | None:
        return self.codes[-1][1] if self.codes else None

    @property
    def between_rounds(self) -> bool:
        return not self.rounds or self.rounds[-1].get(Outcome) is not None

    def round(self, number: int) -> Round:
        if not 0 <= number <= len(self.rounds):
            raise Refused(f"round {number} has not been opened")
        return self.rounds[number - 1] if number else self.run

    @property
    def closed(self) -> list[Round]:
        """The rounds that have an outcome: all, or all but the last."""
        return self.rounds if self.between_rounds else self.rounds[:-1]

    def add(self, entry: Entry) -> None:
        """File an entry, or raise `Refused` and change nothing. What a round's records say is for the referee."""
        record, author = entry.record, entry.author
        if entry.run != self.charter.run:
            raise Refused("it belongs to another run")
        if self.run.get(End):
            raise Refused("the run has ended")
        if isinstance(record, Founding) == bool(self.run.get(Founding)):
            raise Refused("the founding comes first, and only there")
        if author not in ([SERVER] if record.by_server else self.charter.members):
            raise Refused(f"{author} may not sign a record of kind {record.kind}")
        if isinstance(record, Trade) and self.contract:
            self.contract.add(author, record, self.charter)
            return
        if not isinstance(record, MEMBERSHIP) and (self.contract or isinstance(record, Trade)):
            raise Refused(f"this {'market' if self.contract else 'run'} has no records of kind {record.kind}")
        if isinstance(record, MEMBERSHIP):
            self.membership.add(author, record, between_rounds=self.between_rounds)
            if isinstance(record, Amendment | Dealing) and not self.rounds and self.run.all(Statistics):
                for kind in (Statistics, Census, Ready):  # they rest on a key that is gone
                    self.run.all(kind).clear()
            if not isinstance(record, Founding):
                return
        elif isinstance(record, Code):
            self.codes.append(
                (len(self.rounds) + (not self.rounds or bool(self.rounds[-1].get(Weighing))), record.digest)
            )
        elif isinstance(record, Offer):
            if record.base > len(self.closed) or len(self.offers.get(author, ())) == MOST_OFFERS:
                raise Refused(f"{author} offers too often, or from a model that is yet to come")
            self.offers.setdefault(author, []).append(record)
            return
        elif isinstance(record, Opening):
            if not (self.between_rounds and record.round == len(self.rounds) + 1):
                raise Refused(f"round {record.round} cannot open now")
            offers, self.offers = self.offers if record.takes_offers else {}, {}
            self.rounds.append(Round(record.round, self.charter, self.membership.keys, offers))
        elif author in self.round(record.round).all(type(record)):
            raise Refused(f"{author} already has a record of kind {record.kind} in round {record.round}")
        elif record.by_server and self.round(record.round).get(Outcome):
            raise Refused(f"round {record.round} is closed")
        self.round(record.round).all(type(record))[author] = record
        self.membership.final = isinstance(record, End)


class Recorder(Protocol):
    """Where a round's parties put their records: the ledger, or the arena's transcript."""

    @property
    def transcript(self) -> Transcript: ...

    def append(self, record: Record) -> object: ...

    def decide(self, decision: Callable[[], Record]) -> None: ...
