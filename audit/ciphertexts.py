"""Doing the server's arithmetic again from the ciphertexts that it kept. It needs no key that decrypts."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..crypto import rounds
from ..crypto.cipher import Calculator, Received
from ..crypto.ckks import CkksCalculator
from ..crypto.plain import PlainCalculator
from ..proto.blobs import Blob, Payload, digest_of
from ..proto.errors import BractError, Refused
from ..proto.records import Census, Entry, Intake, Outcome, Probe, Sketch, Statistics, Update, Weighing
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
        self._heading: Payload = b""
        self.rounds = 0
        """How many have been redone."""

    def observe(self, entry: Entry) -> None:
        """Raise `Refused` at a hash that the sites' ciphertexts do not lead to."""
        round, updates = self._transcript.round(entry.record.round), self._updates
        match entry.record:
            case Census() as census if census.sum and (received := self._attempt(lambda: self._statistics(census))):
                _expect(census.sum, rounds.census(self._calculator, received), "sum of the statistics")
            case Intake() as intake:
                self._updates = updates = self._load(round)
                if updates is not None and intake.products:
                    redone = rounds.products(self._calculator, updates, intake.check_seed)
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
        """The result of one of Flower's strategies is no weighted sum."""
        return None if round.charter.terms.strategy.is_flowers else self._attempt(lambda: self._sent(round))

    def _statistics(self, census: Census) -> rounds.Updates:
        signed = {site: self._transcript.run.all(Statistics)[site] for site in census.sites}
        return {
            site: rounds.statistics(self._calculator, each, self._read(str(each.payload), f"the statistics of {site}"))
            for site, each in signed.items()
        }

    def _sent(self, round: Round) -> rounds.Updates:
        def load(site: str) -> Received[Any]:
            payloads = [self._read(round.all(Update)[site].payload, f"the update of {site} in round {round.number}")]
            if round[Intake].products:
                payloads.append(self._read(round.all(Sketch)[site].payload, f"a sketch of {site}"))
            try:
                return rounds.receive(self._calculator, round, *payloads)
            except Refused as refusal:
                raise Refused(f"the server takes in a malformed update of {site}: {refusal}") from None

        if round[Intake].progress:
            self._heading = self._read(str(round.heading), f"the heading of round {round.number}")
        return {site: load(site) for site in round[Intake].sites}

    def _attempt(self, load: Callable[[], rounds.Updates]) -> rounds.Updates | None:
        try:
            if (keys := self._transcript.membership.keys) and keys.evaluation != self._evaluation:
                self._calculator = CkksCalculator(self._read(keys.evaluation, "the evaluation keys"))
                self._evaluation = keys.evaluation
            return load()
        except _Missing:
            if self._required:
                raise
            return None

    def _read(self, digest: str, what: str) -> Blob:
        payload = Blob(path := self._folder / digest)
        try:
            found = payload.digest
        except OSError as error:
            raise _Missing(
                f"Cannot read {what}, {path}: {error.strerror}.", "Get the server's whole `payloads` folder."
            ) from None
        if found != digest:
            raise BractError(f"{path} has been changed: it is not {what}.", "Get the server's `payloads` folder again.")
        return payload


def _expect(recorded: str, redone: Payload, what: str) -> None:
    if digest_of(redone) != recorded:
        raise Refused(f"what the server gave the sites to decrypt is not the {what} of their updates")
