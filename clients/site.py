"""A site from joining to leaving, and its answer to each step.

The server's message only says which step is due and carries its ciphertext. The site takes everything
else from its own verified copy of the ledger.
"""

import logging
import math
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from ..crypto.identity import Identity
from ..proto import files, steps
from ..proto.errors import BractError, Refused
from ..proto.records import Outcome, Ready, Result, Snapshot, Weighing
from ..proto.steps import Step
from ..proto.transcript import Round
from .acceptance import Standing
from .archive import Archive
from .holding import Holding
from .keys import KeyRing
from .learner import Learner
from .memory import Memory
from .pacer import Pacer
from .participant import Participant
from .trainer import Background

_logger = logging.getLogger(__name__)


class Site:
    def __init__(self, folder: Path, archive: Archive, learner: Learner) -> None:
        self.identity = Identity.read(folder)
        self._folder, self._learner, self._name = folder, learner, learner.name
        self.log, self._referee, self._ledger = archive.log, archive.referee, archive.client(self.identity)
        self._transcript, self.membership = self.log.transcript, self.log.transcript.membership
        self._memory = Memory(folder / "memory")
        self._keys = KeyRing(self.identity, self.membership, self._memory)
        self._held = Holding(learner, self._transcript, self._memory)
        self._standing = Standing(folder, self.identity, self._ledger)
        self.wake: Callable[[], object] = lambda: None
        """Another thread calls it when the site should `look` again."""
        self._pacer = None
        if self._referee.lobby:
            worker = Background(learner.twin(), lambda: self.wake())
            self._pacer = Pacer(learner, self._referee, self._ledger, self._memory, self._held, worker)
        self.participant = Participant(
            learner, self._ledger, self._memory, lambda: self._keys.key, self._held, self._pacer
        )
        files.write(folder / files.CLEANING, learner.cleaning.model_dump_json().encode(), secret=True)
        if not learner.size:
            _logger.warning("%s has no training examples with a target, so it will give no updates.", self._name)
        self._announced = len(self._transcript.closed)
        self._ended_at_start = self.log.ended
        self.has_left = False
        """Whether the run has ended and the model is in the site's folder."""

    def close(self) -> None:
        if self._pacer:
            self._pacer.stop()
        self._ledger.close()

    def message_limit(self) -> int:
        members, learner = len(self.membership.newest.members), self._learner
        return steps.message_limit(
            members=members,
            parameters=learner.parameters,
            model_bytes=len(learner.first_model),
            updates=members if self.membership.charter.terms.scoring == "open" else 1,
        )

    def look(self) -> None:
        """Read the ledger, and do what follows from it alone."""
        if self._ended_at_start:  # the ledger may be gone by now
            return self._leave()
        self._ledger.sync()
        self._held.follow_ledger()
        for round in self._transcript.closed[self._announced :]:
            _logger.info("%s", round)
            self._announced = round.number
        if self.log.ended:
            self._ledger.cosign()
            return self._leave()
        self._standing.consider_proposal()
        return self._pace()

    def respond(self, step: Step, round: int, payloads: list[bytes]) -> list[bytes]:
        """The reply's payloads. Raises `Refused` if the ledger does not bear the request out."""
        if step is Step.NAME:
            greeting = steps.greeting(self.membership.charter.run, b"".join(payloads))
            return [self._name.encode(), self.identity.sign(greeting)]
        self.look()
        if self.has_left:
            return []
        if objection := self._standing.objection:
            raise Refused(objection)
        if not self._referee.replays:
            raise BractError(
                f"The server runs strategy {self.membership.charter.terms.strategy.name!r} with the code "
                f"{self._transcript.code!s:.12}, and {self._name} has {self._referee.code!s:.12}.",
                "If you agree to the server's, install it. Then run the command again.",
            )
        handlers: dict[Step, Callable[[Round, list[bytes]], list[bytes] | None]] = {
            Step.JOIN: self._join,
            Step.DEAL: self._deal,
            Step.KEY: lambda _, payloads: self._keys.accept(payloads),
            Step.SHARE: lambda _, payloads: self._held.snapshot(b"".join(payloads)[:256].decode(errors="replace")),
            Step.CATCH_UP: self._catch_up,
            **self.participant.handlers,
            Step.COSIGN: lambda *_: self._ledger.cosign(),
            Step.TEST: self._test,
        }
        if round in self._referee.unreplayed:  # other code than this site's gave the weights
            handlers[Step.VOTE] = self.participant.decline
        records = self._transcript.round(round)
        if step not in handlers:
            raise Refused("the run has not ended")
        if self._pacer and (records.get(Outcome) or (step is Step.ANSWER and records.get(Weighing))):
            if step is Step.VOTE and round not in self._referee.unreplayed:  # the round did not need to wait
                self.participant.follow(records, payloads)
            reply = None
        elif records.get(Outcome):
            raise Refused(f"round {round} has closed since it was asked")
        else:
            reply = handlers[step](records, payloads)
        self._pace()
        return reply or []

    def _pace(self) -> None:
        if self._pacer and self._referee.replays and not self._standing.objection:
            self._held.follow_ledger()
            self._pacer.look()

    def _join(self, run: Round, _: list[bytes]) -> list[bytes]:
        unready = not self._transcript.rounds and self._name not in self._transcript.run.all(Ready)
        uncounted = unready and self._learner.statistics is not None
        if unready and not uncounted:
            self._ledger.append(self.participant.ready())
        needs = {Step.KEY: self._keys.lacks_key, Step.COUNT: uncounted, Step.CATCH_UP: self._held.is_behind}
        return [step.encode() for step, needed in needs.items() if needed]

    def _deal(self, run: Round, _: list[bytes]) -> list[bytes]:
        record, payloads = self._keys.deal()
        self._ledger.append(record)
        return payloads

    def _catch_up(self, run: Round, snapshot: list[bytes]) -> None:
        self._held.catch_up(self.identity, snapshot)
        if self._name not in (round := self._transcript.rounds[-1]).all(Snapshot):
            self._ledger.append(Snapshot(round=round.number, model=self._held.digest))
        _logger.info("Caught up from another site's snapshot, in round %d.", round.number)

    def _test(self, run: Round, _: list[bytes]) -> None:
        if not self._referee.status:
            raise Refused("the run is not over")
        self._held.require_current()
        if self._name not in self._transcript.run.all(Result):
            metrics = self._learner.metrics(self._held.model)
            if self._own and (name := self._learner.task.headline) in metrics:
                metrics[f"own_{name}"] = self._own[1][name]
            finite = {name: value for name, value in metrics.items() if math.isfinite(value)}
            self._ledger.append(Result(model=self._held.digest, metrics=finite))

    @cached_property
    def _own(self) -> tuple[bytes, dict[str, float]] | None:
        """Once the run is over: the site's own model and its metrics, if it has one beside the shared."""
        if self._pacer and (fused := self._pacer.own_model()):
            return fused, self._learner.metrics(fused)
        return self._learner.widened(self._held.model)

    def _leave(self) -> None:
        path = self._folder / files.MODEL
        self._held.follow_ledger()
        if self._held.is_behind and not (path.is_file() and self._held.take(path.read_bytes())):
            raise BractError(
                f"The run ended while {self._name} was away{f', and {path} is not its model' * path.exists()}.",
                f"Copy another site's {files.MODEL} to {path}, and run the command again.",
            )
        if preview := self._learner.preview(self._held.model):
            files.write(self._folder / files.PREVIEW, preview.model_dump_json().encode(), secret=True)
        # A task that judges its model in a way of its own may not answer with a score for each class.
        result = self._transcript.run.all(Result).get(self._name)
        is_classifier = "macro_f1" in (result.metrics if result else self._learner.metrics(self._held.model))
        if is_classifier and (confusion := self._learner.confusion(self._held.model)):
            files.write(self._folder / files.CONFUSION, confusion.model_dump_json().encode(), secret=True)
        if self._own:
            files.write(self._folder / files.OWN_MODEL, self._own[0], secret=True)
        files.write(path, self._held.model)
        self.has_left = True
