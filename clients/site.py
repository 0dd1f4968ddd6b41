"""A site's answer to each step.

The server's message only says which step is due and carries its ciphertext. The site takes everything
else from its own verified copy of the ledger. Asked twice, it gives the same answer.
"""

import math
import statistics
from collections.abc import Callable
from functools import cached_property
from itertools import compress, takewhile
from pathlib import Path

import numpy as np

from ..crypto import gram
from ..crypto.fixed import NORM, Floats, length, quantise
from ..crypto.identity import Identity
from ..ledger.client import LedgerClient
from ..ledger.log import Log
from ..ledger.store import Store
from ..proto import files, steps
from ..proto.charter import Charter, sha256
from ..proto.errors import BractError, Refused
from ..proto.records import (
    Abstention,
    Answer,
    Challenge,
    End,
    Finding,
    Intake,
    Keys,
    Opening,
    Outcome,
    Probe,
    Ready,
    Result,
    Sketch,
    Update,
    Vote,
    Weighing,
)
from ..proto.steps import Step
from ..proto.transcript import Round
from ..strategies import chartered_strategy
from ..strategies.referee import Referee
from .keys import KeyRing
from .learner import Learner
from .memory import Memory

_LARGEST_CLAIM = 1e100
_SMALL_ERROR = 0.1
"""Below this, training's own noise is a large share of the error, and would be vetoed."""


class Site:
    def __init__(self, folder: Path, charter: Charter, learner: Learner) -> None:
        self.identity, self.charter = Identity.read(folder), charter
        self._folder, self._learner, self._name = folder, learner, learner.name
        self._memory = Memory(folder / "memory")
        self._keys = KeyRing(self.identity, charter, self._memory)
        self._log = Log(charter)
        self._transcript = self._log.transcript
        self._referee = Referee(self._transcript, chartered_strategy(charter))
        self._log.observe = self._referee.observe
        self._ledger = LedgerClient(self.identity, self._log, Store(folder, writable=True))
        self._errors: dict[str, float | None] = {}

    def respond(self, step: Step, round: int, payload: bytes) -> list[bytes]:
        """The reply's payloads. Raises `Refused` if the ledger does not bear the request out."""
        self._sync()
        handlers: dict[Step, Callable[[Round, bytes], list[bytes]]] = {
            Step.DEAL: self._deal,
            Step.JOIN: self._join,
            Step.TRAIN: self._train,
            Step.SKETCH: self._sketch,
            Step.ANSWER: self._answer,
            Step.VOTE: self._vote,
            Step.PROBE: self._find,
            Step.COSIGN: self._cosign,
            Step.TEST: self._test,
            Step.LEAVE: self._leave,
        }
        return handlers[step](self._transcript.round(round), payload)

    def has_left(self) -> bool:
        """Whether the run has ended, asking the ledger if need be. The model is then in the site's folder."""
        if not self._log.ended:
            self._sync()
        if self._log.ended:
            self._leave(self._transcript.run, b"")
        return self._log.ended

    def _deal(self, run: Round, _: bytes) -> list[bytes]:
        record, payloads = self._keys.deal()
        self._ledger.append(record)
        return payloads

    def _join(self, run: Round, sealed: bytes) -> list[bytes]:
        if self.charter.terms.encryption == "ckks":
            if not sealed:  # the dealer was late, and the server only calls it back
                return []
            self._keys.accept(run[Keys], sealed)
        if not self._transcript.rounds and self._name not in run.all(Ready):
            norm = _claim(length(self._first_update))
            self._ledger.append(Ready(model=self._digest, parameters=self._learner.parameters, norm=norm))
        return [steps.numbers_payload(self._lacking())]

    def _train(self, round: Round, _: bytes) -> list[bytes]:
        opening = round[Opening]
        if self._name in round.all(Abstention):
            return []
        kept = self._memory["update"]
        if not kept or Update.model_validate_json(kept["record"]).round != round.number:
            if self._name not in opening.sites or round.get(Challenge) or round.get(Intake):
                raise Refused(f"round {round.number} asks no update of this site")
            self._require_model(opening.model)
            update = self._first_update if round.number == 1 else self._next_update(round.number)
            if fault := self._fault(update):
                self._ledger.append(Abstention(round=round.number, reason=fault))
                return []
            whole, residue = quantise(update + np.frombuffer(kept["residue"]) if kept else update, opening.bound)
            whole = self._learner.conduct.steps(whole, round.number)
            payload = self._learner.conduct.payload(whole, self._keys.key.encrypt, round.number)
            record = Update(
                round=round.number,
                model=opening.model,
                payload=sha256(payload),
                norm=length(update),
                examples=self._learner.examples,
            )
            kept = self._memory["update"] = {
                "record": record.model_dump_json().encode(),
                "payload": payload,
                "residue": residue.tobytes(),
                "steps": whole.astype("<i4").tobytes(),
            }
        self._ledger.append(Update.model_validate_json(kept["record"]))
        return [kept["payload"]]

    def _sketch(self, round: Round, _: bytes) -> list[bytes]:
        challenge = round[Challenge]
        if self._name not in challenge.sites or round.get(Intake):
            raise Refused(f"round {round.number} asks no sketch of this site")
        if self._memory["sketch"].get("round") != str(round.number).encode():
            payload = self._keys.key.encrypt_sketch(self._own_steps(), bytes.fromhex(challenge.seed))
            self._memory["sketch"] = {"round": str(round.number).encode(), "payload": payload}
        payload = self._memory["sketch"]["payload"]
        self._ledger.append(Sketch(round=round.number, payload=sha256(payload)))
        return [payload]

    def _answer(self, round: Round, payload: bytes) -> list[bytes]:
        sites, parameters = round[Intake].sites, round[Opening].parameters
        _require_hash(payload, round[Intake].products)
        if round.get(Weighing):
            raise Refused(f"round {round.number} is past its inner products")
        products = gram.disclose(*self._keys.key.open_products(payload, len(sites), parameters), parameters)
        if products and self._name in sites:
            own, square = np.eye(len(sites))[sites.index(self._name)], (length(self._own_steps()) / NORM) ** 2
            if not gram.bears_out(gram.matrix(products, len(sites)), own, square, parameters):
                products = []
        self._ledger.append(Answer(round=round.number, products=Answer.digest(products)))
        return [steps.numbers_payload(products)]

    def _vote(self, round: Round, payload: bytes) -> list[bytes]:
        # The sum's hash is on disk in the ledger's copy, which takes no second weighing for a round.
        opening, weighing = round[Opening], round[Weighing]
        _require_hash(payload, weighing.sum)
        if self._name in round.all(Vote):
            return []
        self._require_model(opening.model)
        mean = self._keys.key.open_sum(payload, opening.parameters)
        mean /= sum(weighing.weights.values()) * NORM
        outcome = round.get(Outcome)
        model = None
        if _has_implied_norm(round, mean) or (outcome and outcome.verdict == "accepted"):
            model = self._learner.apply(self._model, mean[: opening.parameters] * opening.bound)
            self._memory["candidate"] = {"model": model}
        if outcome:  # this site is catching up
            self._adopt()
            return []
        before, after = self._error(self._model), self._error(model) if model else None
        tolerance = self.charter.terms.veto_tolerance
        accept = after is not None and (before is None or after <= before + tolerance * max(before, _SMALL_ERROR))
        digest = sha256(model) if model else None
        self._ledger.append(
            Vote(round=round.number, accept=accept, model=digest, error_before=before, error_after=after)
        )
        return []

    def _find(self, round: Round, payload: bytes) -> list[bytes]:
        _require_hash(payload, round[Probe].projections)
        sites = round[Intake].sites
        over = self._keys.key.oversized(payload, len(sites), sketched=bool(round[Intake].products))
        self._ledger.append(Finding(round=round.number, oversized=list(compress(sites, over))))
        return []

    def _cosign(self, run: Round, _: bytes) -> list[bytes]:
        self._ledger.cosign()
        return [steps.numbers_payload(self._lacking())]

    def _test(self, run: Round, _: bytes) -> list[bytes]:
        self._require_model(self._referee.end().model)
        if self._name not in run.all(Result):
            metrics = {
                name: value for name, value in self._learner.metrics(self._model).items() if math.isfinite(value)
            }
            self._ledger.append(Result(model=self._digest, metrics=metrics))
        return []

    def _leave(self, run: Round, _: bytes) -> list[bytes]:
        if run[End].model != self._digest:
            raise BractError(f"The run ended without {self._name}.", "Get the model from another site.")
        if not (self._folder / files.MODEL).exists():
            files.write(self._folder / files.PREVIEW, self._learner.preview(self._model).model_dump_json().encode())
            files.write(self._folder / files.MODEL, self._model)
        return []

    def _sync(self) -> None:
        self._ledger.sync()
        self._adopt()

    def _adopt(self) -> None:
        """Take on the model that this site last made from a sum, once the ledger has accepted it."""
        if (lacking := self._lacking()) and (candidate := self._memory["candidate"]):
            digest = sha256(candidate["model"])
            if digest == self._transcript.round(lacking[0])[Outcome].model:
                self._memory["model"] = {"model": candidate["model"], "digest": digest.encode()}

    def _lacking(self) -> list[int]:
        """The rounds that have changed the model since this site's."""
        behind = takewhile(lambda round: round[Outcome].model != self._digest, reversed(self._transcript.closed))
        return sorted(round.number for round in behind if round[Outcome].model != round[Opening].model)

    @property
    def _model(self) -> bytes:
        return self._memory["model"].get("model", self._learner.first_model)

    @property
    def _digest(self) -> str:
        return self._memory["model"].get("digest", b"").decode() or sha256(self._learner.first_model)

    @cached_property
    def _first_update(self) -> Floats:
        """Joining needs its norm, and the first round the rest."""
        return self._learner.train(self._learner.first_model, 1, None)

    def _next_update(self, number: int) -> Floats:
        last = self._transcript.round(number - 1)
        sizes = [last.all(Update)[site].examples for site in last[Intake].sites]
        return self._learner.train(self._model, number, statistics.median(sizes) if sizes else None)

    def _own_steps(self) -> Floats:
        return np.frombuffer(self._memory["update"]["steps"], "<i4").astype(np.float64)

    def _error(self, model: bytes) -> float | None:
        digest = sha256(model)
        if digest not in self._errors:
            self._errors[digest] = _claim(self._learner.error(model))
        return self._errors[digest]

    def _fault(self, update: Floats) -> str | None:
        if update.shape != (self._learner.parameters,):
            return f"its update has shape {update.shape}, not ({self._learner.parameters},)"
        return None if _claim(length(update)) is not None else "its update holds NaN or infinity"

    def _require_model(self, digest: str) -> None:
        if digest != self._digest:
            raise Refused("this site holds another model")


def _claim(value: float) -> float | None:
    return value if 0 <= value <= _LARGEST_CLAIM else None


def _require_hash(payload: bytes, recorded: str | None) -> None:
    if sha256(payload) != recorded:
        raise Refused("the ciphertext is not the one on the ledger")


def _has_implied_norm(round: Round, mean: Floats) -> bool:
    """Whether the weighted mean, with the bound as 1, is as long as the bound and the inner products imply."""
    weighing, sites = round[Weighing], round[Intake].sites
    square, parameters = length(mean) ** 2, round[Opening].parameters
    if not weighing.products:
        return square <= 1 + gram.tolerance(parameters)
    shares = np.array([weighing.shares.get(site, 0) for site in sites])
    return gram.bears_out(gram.matrix(weighing.products, len(sites)), shares, square, parameters)
