"""A round, from the server's side. Each step first looks whether the ledger has it, so a restart resumes."""

import hmac
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, Protocol

from ..crypto import rounds
from ..crypto.cipher import Calculator, Received
from ..crypto.rounds import Updates
from ..proto import steps
from ..proto.blobs import Payload, digest_of
from ..proto.errors import Refused
from ..proto.records import (
    Abstention,
    Answer,
    Challenge,
    Finding,
    Intake,
    Opening,
    Probe,
    Scores,
    Sketch,
    Update,
    Vote,
    Weighing,
)
from ..proto.steps import Step
from ..proto.transcript import Recorder, Round
from ..strategies import rules
from ..strategies.referee import Referee
from .guest import Guest
from .roster import Replies


class Sites(Protocol):
    """How the round reaches the sites: a `Roster`, or the arena's calls."""

    bytes_up: int
    bytes_down: int
    milliseconds: dict[str, int]

    def ask(
        self,
        step: Step,
        round: int,
        payloads: Sequence[Payload] = (),
        *,
        sites: Iterable[str] | None = None,
        until: Callable[[Replies], object] | None = None,
        settled: Callable[[Replies], object] | None = None,
    ) -> Replies: ...

    def recall(self, step: Step, round: int, signed: dict[str, str]) -> None: ...

    def connected(self) -> set[str]: ...

    def why_absent(self, site: str) -> str: ...


class Shelf(Protocol):
    """Where the round keeps ciphertexts, by their hash."""

    def __contains__(self, digest: str | None, /) -> bool: ...

    def __getitem__(self, digest: str | None, /) -> Payload: ...

    def keep(self, payload: Payload, digest: str | None = None) -> str: ...


def sole(payloads: list[Payload]) -> Payload:
    """The payload of a reply that should have one."""
    return payloads[0] if len(payloads) == 1 else b""


class Player:
    def __init__(
        self,
        referee: Referee,
        ledger: Recorder,
        roster: Sites,
        payloads: Shelf,
        secret: bytes,
        calculator: Callable[[], Calculator[Any]],
    ) -> None:
        self._referee, self._ledger, self._transcript = referee, ledger, ledger.transcript
        self._roster, self._payloads, self._secret, self._calculator = roster, payloads, secret, calculator
        self.guest = Guest(self._transcript, self._load) if referee.charter.terms.strategy.is_flowers else None

    def play(self, round: Round) -> None:
        """From the round's opening, or wherever it stands, to its outcome."""
        # 1 and 2. Sites train and encrypt; the server multiplies what it cannot read.
        taken = None if round.get(Intake) else self._take_in(round)
        updates = cache(lambda: self._reload(round) if taken is None else taken)
        if not round.get(Weighing):
            # 3. Sites decrypt the inner products, and nothing else unless the charter opens the updates to them.
            products = self._decrypt_products(round, updates()) if round[Intake].products else {}
            if self._referee.needs_scores(round):
                sent = [self._payloads[round.all(Update)[site].payload] for site in updates()]
                self._ask_until(Scores, Step.SCORE, round, *sent)
            # 4. The strategy weighs, and the server adds.
            self._ledger.decide(lambda: self._weigh(round, updates(), products))

        # 5. Sites decrypt the sum, check it, try it and vote.
        if digest := round[Weighing].sum:
            total = self._kept(digest, lambda: self._sum(round, updates(), round[Weighing]))
            self._ask_until(Vote, Step.VOTE, round, total)
        if round.get(Probe) or self._referee.needs_probe(round):
            self._probe(round, updates())

        # 6. The outcome closes a block of the ledger, which the sites then cosign.
        traffic = {"bytes_up": self._roster.bytes_up, "bytes_down": self._roster.bytes_down}
        self._ledger.decide(lambda: self._referee.outcome(round).model_copy(update=traffic))
        self._roster.bytes_up = self._roster.bytes_down = 0

    def _take_in(self, round: Round) -> Updates:
        sites = round[Opening].sites
        sent = self._roster.ask(Step.TRAIN, round.number, sites=sites, until=self._can_hide(sites))
        took = {site: self._roster.milliseconds.get(site, 0) for site in sent if self._referee.lobby}
        sketches = None
        if self._referee.needs_products(sites):
            if not round.get(Challenge):
                self._ledger.decide(lambda: self._referee.challenge(round, self._seed("sketch", round)))
            asked = [site for site in round[Challenge].sites if site in sent]
            sketches = self._roster.ask(Step.SKETCH, round.number, sites=asked, until=self._can_hide(asked))
        guide = round[Challenge].guide if sketches else None
        heading = sketches[guide].pop() if sketches and guide and len(sketches.get(guide, ())) == 2 else b""
        updates: Updates = {}
        left_out: dict[str, str] = {}
        for site in sites:
            try:
                updates[site] = self._receive(round, site, sent, sketches)
            except Refused as refusal:
                left_out[site] = refusal.cause[:400]
        seed = products = progress = None
        if self._referee.needs_products(list(updates)):
            seed = self._seed("check", round)
            products = self._payloads.keep(rounds.products(self._calculator(), updates, seed))
            if guide in updates and digest_of(heading) == round.heading:
                self._payloads.keep(heading)
                with suppress(Refused):  # the round can do without
                    progress = self._payloads.keep(self._progress(round, updates))
        intake = Intake(
            round=round.number,
            sites=list(updates),
            left_out=left_out,
            check_seed=seed,
            products=products,
            progress=progress,
            milliseconds=took,
        )
        self._ledger.decide(lambda: intake)
        return updates

    def _can_hide(self, sites: list[str]) -> Callable[[Replies], bool]:
        """Without enough sites for a sum a round waits, unless it holds up the amendment that could bring more."""
        charter, membership = self._transcript.charter, self._transcript.membership
        quorum, fewest = (min(count, len(sites)) for count in (charter.quorum, rules.fewest_contributors(charter)))

        def suffice(replies: Replies) -> bool:
            if self._referee.lobby:  # whoever is missing now can offer to the next round
                return rules.enough(charter, self._roster.connected())
            # A strategy that asked only a few may have asked one that is gone, and another round can ask others.
            if len(sites) < charter.quorum and not self._roster.connected().intersection(sites).difference(replies):
                return True
            return len(replies) >= quorum and (len(replies) >= fewest or membership.approved)

        return suffice

    def _receive(self, round: Round, site: str, sent: Replies, sketches: Replies | None) -> Received[Any]:
        """A site's update, or `Refused` with the reason to leave it out."""
        if abstention := round.all(Abstention).get(site):
            raise Refused(abstention.reason)
        payloads = []
        for replies, signed in ((sent, round.all(Update).get(site)), (sketches, round.all(Sketch).get(site))):
            if replies is None:
                continue
            if site not in replies:
                raise Refused(self._roster.why_absent(site) or "it came too late")
            payloads.append(sole(replies.pop(site)))
            if signed is None or signed.payload != digest_of(payloads[-1]):
                raise Refused("what it sent is not what it signed")
            self._payloads.keep(payloads[-1], signed.payload)
        if replay := self._referee.replay(round, site):
            raise Refused(replay)
        if round.all(Update)[site].model != round[Opening].model:
            raise Refused("it trained from another model")
        try:
            return rounds.receive(self._calculator(), round, *payloads)
        except Refused as refusal:
            raise Refused(f"its update is malformed: {refusal}") from None

    def _reload(self, round: Round) -> Updates:
        sites = round[Intake].sites
        self._roster.recall(Step.TRAIN, round.number, {site: round.all(Update)[site].payload for site in sites})
        if round[Intake].products:
            self._roster.recall(Step.SKETCH, round.number, {site: round.all(Sketch)[site].payload for site in sites})
        if round[Intake].progress:
            self._roster.recall(Step.SKETCH, round.number, {str(round[Challenge].guide): str(round.heading)})
        return self._load(round)

    def _load(self, round: Round) -> Updates:
        def load(site: str) -> Received[Any]:
            sketch = self._payloads[round.all(Sketch)[site].payload] if round[Intake].products else None
            update = self._payloads[round.all(Update)[site].payload]
            return rounds.receive(self._calculator(), round, update, sketch)

        return {site: load(site) for site in round[Intake].sites}

    def _decrypt_products(self, round: Round, updates: Updates) -> dict[str, list[int]]:
        """Each list of numbers that sites gave, by its digest."""

        def answers(replies: Replies) -> dict[str, list[int]]:
            lists = (steps.numbers_in(payload) for payloads in replies.values() for payload in payloads[:2])
            return {Answer.digest(numbers): numbers for numbers in lists}

        def suffice(replies: Replies) -> bool:
            agreed = {self._referee.agreed_products(round), self._referee.agreed_progress(round)} - {None}
            return agreed <= answers(replies).keys() and rules.enough(round.charter, round.all(Answer))

        def settled(_: Replies) -> object:
            return self._referee.agreed_products(round) and (self._referee.agreed_progress(round) or not progress)

        intake = round[Intake]
        products = self._kept(intake.products, lambda: rounds.products(self._calculator(), updates, intake.check_seed))
        progress = [self._kept(intake.progress, lambda: self._progress(round, updates))] if intake.progress else []
        return answers(
            self._roster.ask(Step.ANSWER, round.number, [products, *progress], until=suffice, settled=settled)
        )

    def _progress(self, round: Round, updates: Updates) -> bytes:
        return rounds.progress(self._calculator(), updates, self._payloads[round.heading])

    def _weigh(self, round: Round, updates: Updates, answers: dict[str, list[int]]) -> Weighing:
        agreed = self._referee.agreed_products(round), self._referee.agreed_progress(round)
        weighing = self._referee.weighing(round, *(answers.get(digest or "") for digest in agreed))
        if not weighing.weights:
            return weighing
        total = self._sum(round, updates, weighing)
        return weighing.model_copy(update={"sum": self._payloads.keep(total)})

    def _sum(self, round: Round, updates: Updates, weighing: Weighing) -> Payload:
        if self.guest:
            return self.guest.sum(round, updates, weighing)
        return rounds.weighted_sum(self._calculator(), updates, weighing)

    def _probe(self, round: Round, updates: Updates) -> None:
        project = partial(rounds.projections, self._calculator(), updates)
        if not round.get(Probe):
            seed = self._seed("probe", round)
            digest = self._payloads.keep(project(seed))
            self._ledger.decide(lambda: Probe(round=round.number, seed=seed, projections=digest))
        probe = round[Probe]
        self._ask_until(Finding, Step.PROBE, round, self._kept(probe.projections, lambda: project(probe.seed)))

    def _ask_until(self, kind: type[Scores | Vote | Finding], step: Step, round: Round, *payloads: Payload) -> None:
        """Send ciphertexts, until enough sites have put their word on them on the ledger."""
        self._roster.ask(
            step,
            round.number,
            payloads,
            until=lambda _: rules.enough(round.charter, round.all(kind)),
            settled=lambda _: kind is Vote and rules.is_settled(round.charter, round.all(Vote)),
        )

    def _kept(self, digest: str | None, compute: Callable[[], Payload]) -> Payload:
        """A ciphertext that the server has made before. If its disk has lost it, it comes out the same again."""
        return self._payloads[digest] if digest in self._payloads else compute()

    def _seed(self, purpose: str, round: Round) -> str:
        """Sites cannot foresee it, so they cannot shape an update to slip past a sketch or a projection."""
        return hmac.digest(self._secret, f"{purpose} {round.number}".encode(), "sha256").hex()
