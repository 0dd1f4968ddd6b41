"""A run, from the server's side. Each step first looks whether the ledger has it, so a restart resumes."""

import hmac
import logging
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from ..crypto import rounds
from ..crypto.cipher import Calculator, Received
from ..crypto.rounds import Updates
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
    Intake,
    Opening,
    Probe,
    Sketch,
    Update,
    Vote,
    Weighing,
)
from ..proto.steps import Step
from ..proto.transcript import Round
from ..strategies import rules
from .convener import Convener
from .desk import Desk
from .roster import Replies, Roster

_logger = logging.getLogger(__name__)


class Coordinator:
    def __init__(self, grid: Grid, desk: Desk) -> None:
        self._ledger, self._payloads, self._secret = desk.ledger, desk.payloads, desk.secret
        self._log, self._referee, self._attendance = desk.ledger.log, desk.referee, desk.attendance
        self._transcript, self._keeps = self._log.transcript, desk.keep_ciphertexts
        self._roster = Roster(grid, desk.ledger, desk.payloads, desk.attendance, lambda: self._convener.propose())
        self._convener: Convener = Convener(desk, self._roster)

    def run(self) -> None:
        if self._log.ended:
            return
        self._convener.found()
        if self._transcript.closed and self._transcript.between_rounds and not self._transcript.run.get(End):
            self._cosign()
        while not self._referee.status:
            if self._transcript.between_rounds:
                self._convener.convene()
                self._ledger.decide(self._referee.opening)
            self._play_round(self._transcript.rounds[-1])
        if not self._transcript.run.get(End):
            self._roster.ask(Step.TEST)
            self._ledger.decide(
                lambda: self._referee.end().model_copy(update={"milliseconds": time.time_ns() // 10**6})
            )
        # A site that is not there now finds the end on the ledger.
        self._roster.ask(Step.COSIGN, until=lambda _: self._log.ended, wait_for_unconnected=False)
        self._roster.ask(Step.LEAVE, until=lambda _: True, wait_for_unconnected=False)

    @property
    def _calculator(self) -> Calculator[Any]:
        return self._convener.calculator()

    def _play_round(self, round: Round) -> None:
        # 1 and 2. Sites train and encrypt; the server multiplies what it cannot read.
        taken = None if round.get(Intake) else self._take_in(round)
        updates = cache(lambda: self._reload(round) if taken is None else taken)
        if not round.get(Weighing):
            # 3. Sites decrypt the inner products, and nothing else.
            products = self._decrypt_products(round, updates()) if round[Intake].products else {}
            # 4. The strategy weighs, and the server adds.
            self._ledger.decide(lambda: self._weigh(round, updates(), products))

        # 5. Sites decrypt the sum, check it, try it and vote.
        if digest := round[Weighing].sum:
            total = self._kept(digest, lambda: rounds.weighted_sum(self._calculator, updates(), round[Weighing]))
            self._ask_until(Vote, Step.VOTE, round, total)
        if round.get(Probe) or self._referee.needs_probe(round):
            self._probe(round, updates())

        # 6. The ledger closes the block, and sites cosign it.
        traffic = {"bytes_up": self._roster.bytes_up, "bytes_down": self._roster.bytes_down}
        self._ledger.decide(lambda: self._referee.outcome(round).model_copy(update=traffic))
        self._roster.bytes_up = self._roster.bytes_down = 0
        self._cosign()
        _logger.info("%s", round)

    def _take_in(self, round: Round) -> Updates:
        sites = round[Opening].sites
        sent = self._roster.ask(Step.TRAIN, round.number, sites=sites, until=self._can_hide(sites))
        sketches = None
        if self._referee.needs_products(sites):
            if not round.get(Challenge):
                self._ledger.decide(lambda: self._referee.challenge(round, self._seed("sketch", round)))
            asked = [site for site in round[Challenge].sites if site in sent]
            sketches = self._roster.ask(Step.SKETCH, round.number, sites=asked, until=self._can_hide(asked))
        updates: Updates = {}
        left_out: dict[str, str] = {}
        for site in sites:
            try:
                updates[site] = self._receive(round, site, sent, sketches)
            except Refused as refusal:
                left_out[site] = refusal.cause[:400]
        seed = products = None
        if self._referee.needs_products(list(updates)):
            seed = self._seed("check", round)
            products = self._payloads.keep(rounds.products(self._calculator, updates, round, seed))
        intake = Intake(round=round.number, sites=list(updates), left_out=left_out, check_seed=seed, products=products)
        self._ledger.decide(lambda: intake)
        return updates

    def _can_hide(self, sites: list[str]) -> Callable[[Replies], bool]:
        """Without enough sites for a sum a round waits, unless it holds up the amendment that could bring more."""
        charter, membership = self._transcript.charter, self._transcript.membership
        quorum, fewest = (min(count, len(sites)) for count in (charter.quorum, rules.fewest_contributors(charter)))
        return lambda replies: len(replies) >= quorum and (len(replies) >= fewest or membership.approved)

    def _receive(self, round: Round, site: str, sent: Replies, sketches: Replies | None) -> Received[Any]:
        """A site's update, or `Refused` with the reason to leave it out."""
        if abstention := round.all(Abstention).get(site):
            raise Refused(abstention.reason)
        payloads = []
        for replies, signed in ((sent, round.all(Update).get(site)), (sketches, round.all(Sketch).get(site))):
            if replies is None:
                continue
            if site not in replies:
                raise Refused(self._attendance.why_absent(site) or "it came too late")
            payloads.append(b"".join(replies.pop(site)))
            if signed is None or signed.payload != sha256(payloads[-1]):
                raise Refused("what it sent is not what it signed")
            self._payloads.keep(payloads[-1], signed.payload)
        if replay := self._referee.replay(round, site):
            raise Refused(replay)
        if round.all(Update)[site].model != round[Opening].model:
            raise Refused("it trained from another model")
        try:
            return self._calculator.receive(round[Opening].parameters, *payloads)
        except Refused as refusal:
            raise Refused(f"its update is malformed: {refusal}") from None

    def _reload(self, round: Round) -> Updates:
        sites = round[Intake].sites
        self._roster.recall(Step.TRAIN, round.number, {site: round.all(Update)[site].payload for site in sites})
        if round[Intake].products:
            self._roster.recall(Step.SKETCH, round.number, {site: round.all(Sketch)[site].payload for site in sites})

        def load(site: str) -> Received[Any]:
            sketch = self._payloads[round.all(Sketch)[site].payload] if round[Intake].products else None
            return self._calculator.receive(
                round[Opening].parameters, self._payloads[round.all(Update)[site].payload], sketch
            )

        return {site: load(site) for site in sites}

    def _decrypt_products(self, round: Round, updates: Updates) -> dict[str, list[int]]:
        """Each answer that sites gave, by its digest."""

        def answers(replies: Replies) -> dict[str, list[int]]:
            return {Answer.digest(numbers): numbers for numbers in map(steps.numbers_in, replies.values())}

        def settled(replies: Replies) -> bool:
            agreed = self._referee.agreed_products(round)
            return agreed in answers(replies) if agreed else rules.enough(round.charter, round.all(Answer))

        intake = round[Intake]
        products = self._kept(
            intake.products, lambda: rounds.products(self._calculator, updates, round, intake.check_seed)
        )
        return answers(self._roster.ask(Step.ANSWER, round.number, [products], until=settled))

    def _weigh(self, round: Round, updates: Updates, answers: dict[str, list[int]]) -> Weighing:
        weighing = self._referee.weighing(round, answers.get(self._referee.agreed_products(round) or ""))
        if not weighing.weights:
            return weighing
        total = rounds.weighted_sum(self._calculator, updates, weighing)
        return weighing.model_copy(update={"sum": self._payloads.keep(total)})

    def _probe(self, round: Round, updates: Updates) -> None:
        project = partial(rounds.projections, self._calculator, updates)
        if not round.get(Probe):
            seed = self._seed("probe", round)
            digest = self._payloads.keep(project(seed))
            self._ledger.decide(lambda: Probe(round=round.number, seed=seed, projections=digest))
        probe = round[Probe]
        self._ask_until(Finding, Step.PROBE, round, self._kept(probe.projections, lambda: project(probe.seed)))

    def _cosign(self) -> None:
        block = len(self._transcript.closed)
        self._roster.ask(Step.COSIGN, until=lambda _: self._log.is_final(block))
        last, keys = self._transcript.closed[-1], self._transcript.membership.keys
        if self._keeps:  # an audit works these out again from the rest
            self._payloads.discard([last[Weighing].sum, last[Intake].products])
        else:
            self._payloads.keep_only({keys.evaluation, *keys.sealed.values()} if keys else ())

    def _ask_until(self, kind: type[Vote | Finding], step: Step, round: Round, payload: bytes) -> None:
        """Send a ciphertext, until enough sites have put their word on it on the ledger."""
        self._roster.ask(step, round.number, [payload], until=lambda _: rules.enough(round.charter, round.all(kind)))

    def _kept(self, digest: str | None, compute: Callable[[], bytes]) -> bytes:
        """A ciphertext that the server has made before. If its disk has lost it, it comes out the same again."""
        return self._payloads[digest] if digest in self._payloads else compute()

    def _seed(self, purpose: str, round: Round) -> str:
        """Sites cannot foresee it, so they cannot shape an update to slip past a sketch or a projection."""
        return hmac.digest(self._secret, f"{purpose} {round.number}".encode(), "sha256").hex()
