"""A ledger's records, filed by round, kind and author."""

from collections import defaultdict
from typing import Any, TypeVar

from .charter import Charter
from .config import SERVER
from .errors import Refused
from .records import End, Entry, Founding, Keys, Opening, Outcome, RoundRecord, RunRecord

R = TypeVar("R", bound=RunRecord | RoundRecord)


class Round:
    """The records of one round. An author has at most one of each kind."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._records: defaultdict[type, dict[str, Any]] = defaultdict(dict)

    def all(self, kind: type[R]) -> dict[str, R]:
        """The records of a kind, by author."""
        return self._records[kind]

    def get(self, kind: type[R]) -> R | None:
        """The record of a kind that has only one author, if it is there yet."""
        return next(iter(self.all(kind).values()), None)

    def __getitem__(self, kind: type[R]) -> R:
        if (record := self.get(kind)) is None:
            raise Refused(f"round {self.number} has no {kind.__name__.lower()} on record")
        return record


class Transcript:
    def __init__(self, charter: Charter) -> None:
        self.charter = charter
        self.run = Round(0)
        self.rounds: list[Round] = []

    def round(self, number: int) -> Round:
        if not 0 <= number <= len(self.rounds):
            raise Refused(f"round {number} has not been opened")
        return self.rounds[number - 1] if number else self.run

    @property
    def closed(self) -> list[Round]:
        """The rounds that have an outcome: all, or all but the last."""
        return self.rounds if not self.rounds or self.rounds[-1].get(Outcome) else self.rounds[:-1]

    def check(self, entry: Entry) -> None:
        """Raise `Refused` unless this author may say this now. What it says is for the referee to judge."""
        record, author = entry.record, entry.author
        if entry.run != self.charter.fingerprint:
            raise Refused("it belongs to another run")
        if self.run.get(End):
            raise Refused("the run has ended")
        if isinstance(record, Founding) == bool(self.run.get(Founding)):
            raise Refused("the founding comes first, and only there")
        if isinstance(record, Founding) and record.charter != self.charter.text:
            raise Refused("it holds another charter")
        allowed = [SERVER] if record.by_server else [self.charter.dealer] if isinstance(record, Keys) else None
        if author not in (allowed or self.charter.members):
            raise Refused(f"{author} may not sign a record of kind {record.kind}")
        if isinstance(record, Opening):
            if not record.round - 1 == len(self.closed) == len(self.rounds):
                raise Refused(f"round {record.round} cannot open now")
        elif author in self.round(record.round).all(type(record)):
            raise Refused(f"{author} already has a record of kind {record.kind} in round {record.round}")
        elif record.by_server and self.round(record.round).get(Outcome):
            raise Refused(f"round {record.round} is closed")

    def add(self, entry: Entry) -> None:
        self.check(entry)
        if isinstance(entry.record, Opening):
            self.rounds.append(Round(entry.record.round))
        self.round(entry.record.round).all(type(entry.record))[entry.author] = entry.record
