"""Doing the server's arithmetic again from the ciphertexts that it kept. It needs no key that decrypts."""

from pathlib import Path
from typing import Any

from ..crypto import rounds
from ..crypto.cipher import Calculator, Received
from ..crypto.ckks import CkksCalculator
from ..crypto.plain import PlainCalculator
from ..proto.charter import sha256
from ..proto.errors import BractError, Refused
from ..proto.records import Entry, Intake, Opening, Outcome, Probe, Sketch, Update, Weighing
from ..proto.transcript import Round, Transcript


class _Missing(BractError):
    pass


class Recomputation:
    """SEAL's arithmetic has no randomness, so the same ciphertexts give the same bytes."""

    def __init__(self, transcript: Transcript, folder: Path, *, required: bool) -> None:
        self._transcript, self._folder, self._required = transcript, folder, required
        self._calculator: Calculator[Any] = PlainCalculator()
        self._evaluation: str | None = None
        self._updates: rounds.Updates | None = None
        self._heading = b""
        self.rounds = 0
        """How many have been redone."""

    def observe(self, entry: Entry) -> None:
        """Raise `Refused` at a hash that the sites' ciphertexts do not lead to."""
        round, updates = self._transcript.round(entry.record.round), self._updates
        match entry.record:
            case Intake() as intake:
                self._updates = updates = self._load(round)
                if updates is not None and intake.products:
                    redone = rounds.products(self._calculator, updates, round, intake.check_seed)
                    _expect(intake.products, redone, "inner products")
                if updates is not None and intake.progress:
                    _expect(intake.progress, rounds.progress(self._calculator, updates, self._heading), "progress")
            case Weighing() as weighing if updates and weighing.sum:
                _expect(weighing.sum, rounds.weighted_sum(self._calculator, updates, weighing), "weighted sum")
            case Probe() as probe if updates:
                _expect(probe.projections, rounds.projections(self._calculator, updates, probe.seed), "projections")
            case Outcome():
                self.rounds += updates is not None
                self._updates = None

    def _load(self, round: Round) -> rounds.Updates | None:
        if round.charter.terms.strategy.is_flowers:  # its result is no weighted sum
            return None

        def load(site: str) -> Received[Any]:
            payloads = [self._read(round.all(Update)[site].payload, f"the update of {site} in round {round.number}")]
            if round[Intake].products:
                payloads.append(self._read(round.all(Sketch)[site].payload, f"a sketch of {site}"))
            try:
                return self._calculator.receive(round[Opening].parameters, *payloads)
            except Refused as refusal:
                raise Refused(f"the server takes in a malformed update of {site}: {refusal}") from None

        try:
            if round.keys and round.keys.evaluation != self._evaluation:
                self._calculator = CkksCalculator(self._read(round.keys.evaluation, "the evaluation keys"))
                self._evaluation = round.keys.evaluation
            if round[Intake].progress:
                self._heading = self._read(str(round.heading), f"the heading of round {round.number}")
            return {site: load(site) for site in round[Intake].sites}
        except _Missing:
            if self._required:
                raise
            return None

    def _read(self, digest: str, what: str) -> bytes:
        path = self._folder / digest
        try:
            payload = path.read_bytes()
        except OSError as error:
            raise _Missing(
                f"Cannot read {what}, {path}: {error.strerror}.", "Get the server's whole `payloads` folder."
            ) from None
        if sha256(payload) != digest:
            raise BractError(f"{path} has been changed: it is not {what}.", "Get the server's `payloads` folder again.")
        return payload


def _expect(recorded: str, redone: bytes, what: str) -> None:
    if sha256(redone) != recorded:
        raise Refused(f"what the server gave the sites to decrypt is not the {what} of their updates")
