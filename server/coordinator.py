"""A run, from the server's side. Each step first looks whether the ledger has it, so a restart resumes."""

import logging
import time

from ..proto.flower import Post
from ..proto.records import Code, End, Intake, Weighing
from ..proto.steps import Step
from .convener import Convener
from .desk import Desk
from .player import Player
from .roster import Roster

_logger = logging.getLogger(__name__)


class Coordinator:
    def __init__(self, grid: Post, desk: Desk) -> None:
        self._ledger, self._payloads, self._referee = desk.ledger, desk.payloads, desk.referee
        self._log, self._transcript = desk.ledger.log, desk.ledger.transcript
        self._roster = Roster(
            grid,
            desk.ledger,
            desk.payloads,
            desk.attendance,
            lambda: self._convener.clerk.propose(),
            asynchronous=bool(desk.referee.lobby),
        )
        self._convener: Convener = Convener(desk, self._roster)
        self._player = Player(
            desk.referee, desk.ledger, self._roster, desk.payloads, desk.secret, self._convener.calculator
        )
        # One of Flower's strategies gets its state back, after a restart, from the updates of all rounds.
        self._keeps = desk.keep_ciphertexts or self._player.guest is not None

    def run(self) -> None:
        if self._log.ended:
            return
        self._convener.clerk.found()
        self._record_code()
        if self._transcript.closed and self._transcript.between_rounds and not self._transcript.run.get(End):
            self._cosign()
        while not self._referee.status:
            if self._transcript.between_rounds:
                self._convener.convene()
                if self._referee.lobby and not self._convener.await_offers():
                    continue
                self._ledger.decide(self._referee.opening)
            self._player.play(self._transcript.rounds[-1])
            self._cosign()
            _logger.info("%s", self._transcript.rounds[-1])
        if not self._transcript.run.get(End):
            self._roster.ask(Step.TEST)
            self._ledger.decide(
                lambda: self._referee.end().model_copy(update={"milliseconds": time.time_ns() // 10**6})
            )
        # A site that is not there now finds the end on the ledger.
        self._roster.ask(Step.COSIGN, until=lambda _: self._log.ended, wait_for_unconnected=False)
        self._roster.ask(Step.LEAVE, until=lambda _: True, wait_for_unconnected=False)

    def _record_code(self) -> None:
        if (code := self._referee.code) and not (self._referee.replays or self._transcript.run.get(End)):
            self._ledger.decide(lambda: Code(digest=code))

    def _cosign(self) -> None:
        block = len(self._transcript.closed)
        self._roster.ask(Step.COSIGN, until=lambda _: self._log.is_final(block), settled=lambda _: True)
        last, keys = self._transcript.closed[-1], self._transcript.membership.keys
        if self._keeps:  # an audit works these out again from the rest
            self._payloads.discard([last[Weighing].sum, last[Intake].products, last[Intake].progress])
        else:
            self._payloads.keep_only({keys.evaluation, *keys.sealed.values()} if keys else ())
