"""A federation in one process: the server's and the sites' own rounds, with calls and dicts for sockets and disks.

Nothing is signed, and all parties share one transcript and one referee.
"""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...clients.holding import Holding
from ...clients.learner import Learner
from ...clients.pacer import Pacer
from ...clients.participant import Participant
from ...crypto.cipher import Calculator, SiteKey
from ...crypto.ckks import CkksCalculator, CkksKey, generate_keys
from ...crypto.fixed import Floats
from ...crypto.plain import PlainCalculator, PlainKey
from ...proto import flower
from ...proto.blobs import Payload, digest_of
from ...proto.charter import Charter, Party, Service, sha256
from ...proto.config import LEDGER, SERVER, Terms
from ...proto.errors import Refused
from ...proto.records import Code, Entry, Founding, Keys, Opening, Ready, Record
from ...proto.steps import Step
from ...proto.transcript import Transcript
from ...server.census import take_census
from ...server.player import Player
from ...server.roster import Replies
from ...server.secret import simulated_secret
from ...server.usher import Usher
from ...strategies import make_strategy
from ...strategies.referee import Referee
from .clock import ROUND, Clock, Clocked


class Ring:
    def __init__(
        self, terms: Terms, learners: Mapping[str, Learner], home: Path, slowdowns: Mapping[str, float] | None = None
    ) -> None:
        """`slowdowns` count in an asynchronous run."""
        strategy = make_strategy(terms, home)
        services = {name: Service(address="arena:0", party=_party(name)) for name in (SERVER, LEDGER)}
        charter = Charter(
            terms=terms,
            strategy_version=strategy.version,
            server=services[SERVER],
            ledger=services[LEDGER],
            members={name: _party(name) for name in learners},
        )
        flower.enter(charter, SERVER)
        self.transcript = Transcript(charter)
        self.referee = Referee(self.transcript, strategy)
        self._server = _Pen(self.referee, SERVER)
        self._server.append(Founding(charter=charter.text, milliseconds=0))
        if self.referee.code:
            self._server.append(Code(digest=self.referee.code))
        key, calculator = self._deal()

        self._holdings, self._sites = dict[str, Holding](), dict[str, Participant]()
        self.clock, self.pacers = Clock(slowdowns or {}, terms.seed), dict[str, Pacer]()
        for name, learner in learners.items():
            memory: Any = defaultdict(dict)
            self._holdings[name] = held = Holding(learner, self.transcript, memory)
            pen = _Pen(self.referee, name)
            if self.referee.lobby:
                self.pacers[name] = Pacer(learner, self.referee, pen, memory, held, Clocked(self.clock, learner))
            self._sites[name] = Participant(learner, pen, memory, lambda: key, held, self.pacers.get(name))
        self._shelf, self._refusals = _Shelf(), dict[str, str]()
        self.bytes_up = self.bytes_down = 0
        self.milliseconds = dict.fromkeys(learners, int(1000 * ROUND))
        secret = simulated_secret(terms.seed)
        self.player = Player(self.referee, self._server, self, self._shelf, secret, lambda: calculator)
        if any(learner.statistics is not None for learner in learners.values()):
            take_census(self._server, self, self._shelf, calculator)

    def play(self, first_updates: Mapping[str, Floats]) -> bytes:
        """The whole run, and its model. A site joins by the update that is given, or else by its own."""
        for name, site in self._sites.items():
            if name not in self.transcript.run.all(Ready):
                _Pen(self.referee, name).append(site.ready(first_updates.get(name)))
        while not self.referee.status:
            if self.pacers:
                self._await_offers()
            self._server.decide(self.referee.opening)
            end = self.clock.now + ROUND * bool(self.pacers)
            while self.clock.now < end:
                self._let_train(end)
            self.player.play(self.transcript.rounds[-1])
            self._shelf.clear()
            for held in self._holdings.values():
                held.follow_ledger()
        return next(held.model for held in self._holdings.values() if not held.is_behind)

    def start(self, opening: Opening) -> bytes:
        """The model that the open round starts from."""
        return next(held.start(opening) for held in self._holdings.values() if not held.is_behind)

    def ask(
        self,
        step: Step,
        round: int,
        payloads: Sequence[Payload] = (),
        *,
        sites: Iterable[str] | None = None,
        until: Callable[[Replies], object] | None = None,
        settled: Callable[[Replies], object] | None = None,
    ) -> Replies:
        replies: Replies = {}
        for name in self._sites if sites is None else sites:
            try:
                reply = self._sites[name].handlers[step](self.transcript.round(round), [*map(bytes, payloads)])
                replies[name] = [*(reply or ())]
            except Refused as refusal:
                self._refusals[name] = refusal.cause
        return replies

    def recall(self, step: Step, round: int, signed: dict[str, str]) -> None:
        """Nothing is ever lost here."""

    def connected(self) -> set[str]:
        return set(self._sites)

    def why_absent(self, site: str) -> str:
        return self._refusals.get(site, "")

    def _await_offers(self) -> None:
        usher = Usher(self.referee, self.clock.now)
        self._let_train(self.clock.now)
        while not usher.is_due(self.connected(), self.clock.now):
            self._let_train(self.clock.now + ROUND)

    def _let_train(self, until: float) -> None:
        self.clock.advance(until)
        for pacer in self.pacers.values():
            pacer.look()

    def _deal(self) -> tuple[SiteKey, Calculator[Any]]:
        charter = self.transcript.charter
        if charter.terms.encryption == "none":
            return PlainKey(), PlainCalculator()
        secret, evaluation = generate_keys()
        keys = Keys(evaluation=sha256(evaluation), sealed=dict.fromkeys(charter.members, sha256(secret)))
        _Pen(self.referee, charter.dealer).append(keys)
        return CkksKey(secret), CkksCalculator(evaluation)


@dataclass(frozen=True)
class _Pen:
    referee: Referee
    author: str

    @property
    def transcript(self) -> Transcript:
        return self.referee.transcript

    def append(self, record: Record) -> None:
        entry = Entry(run=self.transcript.charter.run, author=self.author, record=record)
        self.transcript.add(entry)
        self.referee.observe(entry)

    def decide(self, decision: Callable[[], Record]) -> None:
        self.append(decision())


class _Shelf(dict[str | None, Payload]):
    def keep(self, payload: Payload, digest: str | None = None) -> str:
        digest = digest or digest_of(payload)
        self[digest] = payload
        return digest


def _party(name: str) -> Party:
    return Party(signing_key=secrets.token_bytes(32), sealing_key=secrets.token_bytes(32), authority=name)
