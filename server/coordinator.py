"""A run, from the server's side. Each step first looks whether the ledger has it, so a restart resumes."""

import hmac
import time
from typing import Any

from ..crypto.cipher import Calculator, Received
from ..crypto.ckks import CkksCalculator
from ..crypto.plain import PlainCalculator
from ..ledger.client import LedgerClient
from ..proto import steps
from ..proto.charter import sha256
from ..proto.errors import Refused
from ..proto.flower import Grid
from ..proto.records import (
    Abstention,
    Answer,
    Challenge,
    End,
    Finding,
    Founding,
    Intake,
    Keys,
    Opening,
    Probe,
    Ready,
    Sketch,
    Update,
    Vote,
    Weighing,
)
from ..proto.steps import Step
from ..proto.transcript import Round
from ..strategies import chartered_strategy, rules
from ..strategies.referee import Referee
from .payloads import Payloads
from .roster import Replies, Roster

Updates = dict[str, Received[Any]]


class Coordinator:
    def __init__(self, grid: Grid, ledger: LedgerClient, payloads: Payloads, secret: bytes) -> None:
        self._ledger, self._payloads, self._secret = ledger, payloads, secret
        self._log, self._charter, self._transcript = ledger.log, ledger.log.charter, ledger.log.transcript
        self._referee = Referee(self._transcript, chartered_strategy(self._charter))
        self._log.observe = self._referee.observe
        self._roster = Roster(grid, ledger, payloads)
        self._calculator: Calculator[Any] = PlainCalculator()

    def run(self) -> None:
        self._ledger.sync()
        if self._log.ended:
            return
        self._set_up()
        while not self._referee.status:
            self._play_round()
        if not self._transcript.run.get(End):
            self._roster.ask(Step.TEST)
            self._ledger.decide(self._referee.end)
        self._cosign()
        self._roster.ask(Step.LEAVE)

    def _play_round(self) -> None:
        if len(self._transcript.closed) == len(self._transcript.rounds):
            self._ledger.decide(self._referee.opening)
        round = self._transcript.rounds[-1]

        # 1 and 2. Sites train and encrypt; the server multiplies what it cannot read.
        updates = self._reload(round) if round.get(Intake) else self._take_in(round)
        if not round.get(Weighing):
            # 3. Sites decrypt the inner products, and nothing else.
            products = self._decrypt_products(round) if round[Intake].products else {}
            # 4. The strategy weighs, and the server adds.
            self._ledger.decide(lambda: self._weigh(round, updates, products))

        # 5. Sites decrypt the sum, check it, try it and vote.
        if digest := round[Weighing].sum:
            self._ask_until(Vote, Step.VOTE, round, digest)
        if round.get(Probe) or self._referee.needs_probe(round):
            self._probe(round, updates)

        # 6. The ledger closes the block, and sites cosign it.
        traffic = {"bytes_up": self._roster.bytes_up, "bytes_down": self._roster.bytes_down}
        self._ledger.decide(lambda: self._referee.outcome(round).model_copy(update=traffic))
        self._roster.bytes_up = self._roster.bytes_down = 0
        self._cosign()

    def _set_up(self) -> None:
        run = self._transcript.run
        if not run.get(Founding):
            self._ledger.decide(lambda: Founding(charter=self._charter.text, milliseconds=time.time_ns() // 10**6))
        if self._charter.terms.encryption == "ckks":
            if not (run.get(Keys) and run[Keys].evaluation in self._payloads):
                dealt = self._roster.ask(Step.DEAL, sites=[self._charter.dealer], until=bool)
                for payload in dealt[self._charter.dealer]:  # the evaluation keys come last
                    self._payloads.keep(payload)
            self._calculator = CkksCalculator(self._payloads[run[Keys].evaluation])
        self._roster.assemble()
        self._roster.ask(Step.JOIN, sites=[], until=lambda _: rules.enough(self._charter, run.all(Ready)))
        if self._log.checkpoints:
            self._cosign()

    def _take_in(self, round: Round) -> Updates:
        sites = round[Opening].sites
        needed = min(self._charter.quorum, len(sites))
        sent = self._roster.ask(Step.TRAIN, round.number, sites=sites, until=lambda replies: len(replies) >= needed)
        sketches = None
        if self._referee.needs_products(sites):
            if not round.get(Challenge):
                self._ledger.decide(lambda: self._referee.challenge(round, self._seed("sketch", round).hex()))
            sketches = self._roster.ask(Step.SKETCH, round.number, sites=round[Challenge].sites)
        updates: Updates = {}
        left_out: dict[str, str] = {}
        for site in sites:
            try:
                updates[site] = self._receive(round, site, sent, sketches)
            except Refused as refusal:
                left_out[site] = refusal.cause[:400]
        seed = products = None
        if self._referee.needs_products(list(updates)):
            seeds = bytes.fromhex(round[Challenge].seed), self._seed("check", round)
            seed, products = seeds[1].hex(), self._payloads.keep(self._calculator.products([*updates.values()], *seeds))
        intake = Intake(round=round.number, sites=list(updates), left_out=left_out, check_seed=seed, products=products)
        self._ledger.decide(lambda: intake)
        return updates

    def _receive(self, round: Round, site: str, sent: Replies, sketches: Replies | None) -> Received[Any]:
        """A site's update, or `Refused` with the reason to leave it out."""
        if abstention := round.all(Abstention).get(site):
            raise Refused(abstention.reason)
        payloads = []
        for replies, signed in ((sent, round.all(Update).get(site)), (sketches, round.all(Sketch).get(site))):
            if replies is None:
                continue
            if site not in replies:
                raise Refused(self._roster.absent.get(site, "it came too late"))
            payloads.append(b"".join(replies.pop(site)))
            if signed is None or signed.payload != sha256(payloads[-1]):
                raise Refused("what it sent is not what it signed")
            self._payloads.keep(payloads[-1], signed.payload)
        if round.all(Update)[site].model != round[Opening].model:
            raise Refused("it trained from another model")
        try:
            return self._calculator.receive(round[Opening].parameters, *payloads)
        except Refused as refusal:
            raise Refused(f"its update is malformed: {refusal}") from None

    def _reload(self, round: Round) -> Updates:
        def load(site: str) -> Received[Any]:
            sketch = self._payloads[round.all(Sketch)[site].payload] if round[Intake].products else None
            return self._calculator.receive(
                round[Opening].parameters, self._payloads[round.all(Update)[site].payload], sketch
            )

        return {site: load(site) for site in round[Intake].sites}

    def _decrypt_products(self, round: Round) -> dict[str, list[int]]:
        """Each answer that sites gave, by its digest."""

        def answers(replies: Replies) -> dict[str, list[int]]:
            return {Answer.digest(numbers): numbers for numbers in map(steps.numbers_in, replies.values())}

        def settled(replies: Replies) -> bool:
            agreed = self._referee.agreed_products(round)
            return agreed in answers(replies) if agreed else rules.enough(self._charter, round.all(Answer))

        return answers(
            self._roster.ask(Step.ANSWER, round.number, [self._payloads[round[Intake].products]], until=settled)
        )

    def _weigh(self, round: Round, updates: Updates, answers: dict[str, list[int]]) -> Weighing:
        weighing = self._referee.weighing(round, answers.get(self._referee.agreed_products(round) or ""))
        if not (weights := weighing.weights):
            return weighing
        total = self._calculator.weighted_sum([updates[site] for site in weights], list(weights.values()))
        return weighing.model_copy(update={"sum": self._payloads.keep(total)})

    def _probe(self, round: Round, updates: Updates) -> None:
        if not round.get(Probe):
            seed = self._seed("probe", round)
            digest = self._payloads.keep(self._calculator.probe([*updates.values()], seed))
            self._ledger.decide(lambda: Probe(round=round.number, seed=seed.hex(), projections=digest))
        self._ask_until(Finding, Step.PROBE, round, round[Probe].projections)

    def _cosign(self) -> None:
        block = len(self._log.checkpoints)
        self._roster.note_behind(self._roster.ask(Step.COSIGN, until=lambda _: self._log.is_final(block)))
        if len(self._transcript.closed) == len(self._transcript.rounds):
            keys = self._transcript.run.get(Keys)
            needed: set[str | None] = {keys.evaluation, *keys.sealed.values()} if keys else set()
            if self._roster.absent:  # they will need the sums to catch up
                needed |= {round[Weighing].sum for round in self._transcript.closed}
            self._payloads.keep_only(needed)

    def _ask_until(self, kind: type[Vote | Finding], step: Step, round: Round, digest: str) -> None:
        """Send a ciphertext, until enough sites have put their word on it on the ledger."""
        self._roster.ask(
            step,
            round.number,
            [self._payloads[digest]],
            until=lambda _: rules.enough(self._charter, round.all(kind)),
        )

    def _seed(self, purpose: str, round: Round) -> bytes:
        """Sites cannot foresee it, so they cannot shape an update to slip past a sketch or a projection."""
        return hmac.digest(self._secret, f"{purpose} {round.number}".encode(), "sha256")
