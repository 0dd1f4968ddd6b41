"""A site's part in a round: its update, its sketch, and what it decrypts. Asked twice, it gives the same answer."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import compress

import numpy as np

from ..crypto import gram
from ..crypto.cipher import SiteKey, product
from ..crypto.fixed import NORM, Floats, length, quantise
from ..proto import steps
from ..proto.blobs import joined
from ..proto.charter import sha256
from ..proto.errors import Refused
from ..proto.records import (
    LARGEST_CLAIM,
    Abstention,
    Answer,
    Challenge,
    Finding,
    Intake,
    Opening,
    Outcome,
    Probe,
    Ready,
    Scores,
    Sketch,
    Update,
    Vote,
    Weighing,
)
from ..proto.steps import Step
from ..proto.transcript import Recorder, Round
from ..strategies.rules import SMALL_ERROR
from .holding import Holding
from .learner import Learner
from .memory import Groups
from .pacer import Pacer
from .respondent import Respondent, require_hash


class Participant:
    def __init__(
        self,
        learner: Learner,
        ledger: Recorder,
        memory: Groups,
        key: Callable[[], SiteKey],
        held: Holding,
        pacer: Pacer | None = None,
    ) -> None:
        """In an asynchronous run, the `pacer` does the training."""
        self._pacer = pacer
        self.upload: Callable[[Iterable[bytes]], bytes] = joined
        """Joins an update's ciphertexts. A transport can put in one that also sends each as it comes."""
        self._learner, self._name, self._ledger, self._transcript = learner, learner.name, ledger, ledger.transcript
        self._memory, self._key, self._held = memory, key, held
        self._errors: dict[str | None, float | None] = {}
        self._respondent = Respondent(learner, ledger, memory, key, held)
        self._first_update: dict[object, Floats] = {}
        """By model and limits. Joining needs its norm, and the first round the rest."""

    @property
    def handlers(self) -> dict[Step, Callable[[Round, list[bytes]], list[bytes] | None]]:
        return {
            Step.COUNT: self._respondent.count,
            Step.SCALE: self.scale,
            Step.TRAIN: self.train,
            Step.SKETCH: self.sketch,
            Step.ANSWER: self.answer,
            Step.SCORE: self.score,
            Step.VOTE: self.vote,
            Step.PROBE: self.find,
        }

    def ready(self, first_update: Floats | None = None) -> Ready:
        """The record to join by. The arena gives the honest update of a site whose own must wait for the round."""
        learner = self._learner
        update = self._update(1) if first_update is None and learner.size and not self._pacer else first_update
        sound = update if update is not None and not self._fault(update) else None
        return Ready(
            model=self._held.digest,
            parameters=learner.parameters,
            norm=None if sound is None else length(sound),
            model_bytes=len(self._held.model),
            gains=[] if sound is None else learner.layout.gains(sound),
            trains=bool(learner.size),
            width=learner.held_units,
        )

    def scale(self, run: Round, payloads: list[bytes]) -> None:
        if self._name not in run.all(Ready):
            doubt = self._respondent.scale(run, payloads)
            self._ledger.append(self.ready().model_copy(update={"doubt": doubt}))

    def train(self, round: Round, _: list[bytes]) -> list[bytes]:
        if self._name in round.all(Abstention):
            return []
        if self._has_update(round):
            payload = self._memory["update"]["payload"]
        else:
            if self._name in round.all(Update):
                return self._abstain(round, "it has lost the update that it signed")
            if self._name not in round[Opening].sites or round.get(Challenge) or round.get(Intake):
                raise Refused(f"round {round.number} asks no update of this site")
            self._held.require_current()
            if self._pacer and not self._pacer.has_offered(round):
                return self._abstain(round, "it has lost the update that it offered")
            if isinstance(made := self._make_update(round[Opening]), str):
                return self._abstain(round, made)
            payload = made
        self._ledger.append(Update.model_validate_json(self._memory["update"]["record"]))
        return [payload]

    def _has_update(self, round: Round) -> bool:
        """A site that was restored from a backup can have signed one, and not have it."""
        if not (kept := self._memory["update"].get("record")):
            return False
        record = Update.model_validate_json(kept)
        return record.round == round.number and round.all(Update).get(self._name, record) == record

    def _abstain(self, round: Round, reason: str) -> list[bytes]:
        if self._name not in round.all(Abstention):
            self._ledger.append(Abstention(round=round.number, reason=reason))
        return []

    def _make_update(self, opening: Opening) -> bytes | str:
        """Train, and put the update on disk, so that the site never signs two for one round. Or say what is wrong."""
        key, conduct, layout, number = self._key(), self._learner.conduct, self._learner.layout, opening.round
        if not self._learner.size:
            return "it has no training examples"
        update = self._update(number)
        self._first_update = {}
        if fault := self._fault(update):
            return fault
        update = layout.narrowed(update, opening.width)
        norm, gains = length(update), layout.gains(update)
        update = layout.narrowed(update + np.frombuffer(self._memory["update"].get("residue", bytes(8))), opening.width)
        layout.magnify(update, opening)
        whole, residue = quantise(update, opening.bound)
        del update  # it can be gigabytes
        layout.carry(residue, opening)
        whole = conduct.steps(whole, number)
        payload = conduct.payload(whole, partial(key.encrypt, gather=self.upload), number)
        record = Update(
            round=number,
            model=opening.model,
            payload=sha256(payload),
            norm=norm,
            examples=self._learner.examples,
            gains=gains,
            milliseconds=0 if self._pacer else self._learner.milliseconds,
            width=self._learner.held_units,
        )
        kept = {"record": record.model_dump_json().encode(), "payload": payload, **self._learner.left}
        self._memory["update"] = {**kept, "residue": residue.data, "steps": whole.astype("<i4").data}
        return payload

    def sketch(self, round: Round, _: list[bytes]) -> list[bytes]:
        challenge = round[Challenge]
        if self._name not in (round.get(Intake) or challenge).sites:
            raise Refused(f"round {round.number} asks no sketch of this site")
        if self._memory["sketch"].get("round") != str(round.number).encode():
            if self._name in round.all(Sketch) or not self._has_update(round):
                return self._abstain(round, "it has lost the update that it signed")
            key, seed = self._key(), bytes.fromhex(challenge.seed)
            kept = {"round": str(round.number).encode(), "payload": key.encrypt_sketch(self._own_steps(), seed)}
            if self._name == challenge.guide:
                kept["heading"] = key.encrypt_heading(self._heading(), seed)
            self._memory["sketch"] = kept
        payload, heading = self._memory["sketch"]["payload"], self._memory["sketch"].get("heading")
        self._ledger.append(
            Sketch(round=round.number, payload=sha256(payload), heading=sha256(heading) if heading else None)
        )
        return [payload, heading] if heading else [payload]

    def answer(self, round: Round, payloads: list[bytes]) -> list[bytes]:
        intake, parameters = round[Intake], round[Opening].parameters
        require_hash(payloads, intake.products, *filter(None, [intake.progress]))
        if round.get(Weighing):
            raise Refused(f"round {round.number} is past its inner products")
        count, progress = len(intake.sites), []
        products = gram.disclose(*self._key().open_products(payloads[0], count, parameters), parameters)
        if products and self._name in intake.sites and self._has_update(round):
            own, matrix, place = self._own_steps(), gram.matrix(products, count), intake.sites.index(self._name)
            if not gram.bears_out(matrix, np.eye(count)[place], (length(own) / NORM) ** 2, parameters):
                products = []
            elif intake.progress:
                expected = product(own, self._heading(), bytes.fromhex(round[Challenge].seed))
                decrypted = self._key().open_progress(payloads[1], count)
                progress = gram.disclose_progress(decrypted, gram.fit(matrix), place, expected)
        vouched = Answer.digest(progress) if progress else None
        self._ledger.append(Answer(round=round.number, products=Answer.digest(products), progress=vouched))
        return [steps.numbers_payload(numbers) for numbers in ([products, progress] if progress else [products])]

    def score(self, round: Round, payloads: list[bytes]) -> None:
        """Try each site's model on this site's validation data."""
        sites, opening = round[Intake].sites, round[Opening]
        if round.charter.terms.scoring != "open":
            raise Refused("the charter does not open single updates")
        require_hash(payloads, *(round.all(Update)[site].payload for site in sites))
        if self._name in round.all(Scores):
            return
        self._held.require_current()
        model, errors = self._held.start(opening), {}
        for site, payload in zip(sites, payloads, strict=True):
            update = self._key().open_update(payload, opening.parameters)[: opening.parameters]
            peers = self._learner.apply(model, update * (opening.bound / NORM), opening)
            if self._pacer:
                self._pacer.meet(round.number, site, peers)
            if (error := self._learner.error(peers)) is not None:
                errors[site] = LARGEST_CLAIM if _claim(error) is None else error
        self._ledger.append(Scores(round=round.number, errors=errors))

    def decline(self, round: Round, _: list[bytes]) -> None:
        """Vote against a sum without opening it."""
        if self._name not in round.all(Vote):
            self._ledger.append(Vote(round=round.number, accept=False, model=None, error_before=None, error_after=None))

    def vote(self, round: Round, payloads: list[bytes]) -> None:
        require_hash(payloads, round[Weighing].sum)
        if self._name in round.all(Vote):
            return
        self._held.require_current()
        model = self._open(round, payloads)
        digest = sha256(model) if model else None
        before = (
            self._errors[self._held.digest]
            if self._held.digest in self._errors
            else self._learner.error(self._held.model)
        )
        after = self._learner.error(model) if model else None
        self._errors = {self._held.digest: before, digest: after}
        accept = bool(model) and accepts(before, after, round.charter.terms.veto_tolerance)
        vote = Vote(
            round=round.number,
            accept=accept,
            model=digest,
            error_before=_claim(before),
            error_after=_claim(after),
            figure=self._learner.figure(model) if model else None,
        )
        self._ledger.append(self._learner.conduct.vote(vote))

    def follow(self, round: Round, payloads: list[bytes]) -> None:
        """Add the sum of a round that has closed without this site's vote."""
        if round[Outcome].verdict == "accepted" and self._held.is_behind:
            require_hash(payloads, round[Weighing].sum)
            if self._held.holds(round.number - 1):
                self._open(round, payloads)
                self._held.follow_ledger()
            if not self._held.holds(round.number):
                self._held.require_current()

    def find(self, round: Round, payloads: list[bytes]) -> None:
        require_hash(payloads, round[Probe].projections)
        sites = round[Intake].sites
        over = self._key().oversized(payloads[0], len(sites), sketched=bool(round[Intake].products))
        self._ledger.append(Finding(round=round.number, oversized=list(compress(sites, over))))

    def _open(self, round: Round, payloads: list[bytes]) -> bytes | None:
        """The model that the sum leads to, unless that fails the norm check."""
        # The sum's hash is on disk in the ledger's copy, which takes no second weighing for a round.
        opening = round[Opening]
        mean = self._key().open_sum(payloads.pop(), opening.parameters)
        mean /= sum(round[Weighing].weights.values()) * NORM
        if not _has_implied_norm(round, mean):
            return None
        mean *= opening.bound
        model = self._learner.apply(self._held.start(opening), mean[: opening.parameters], opening)
        self._held.consider(model, round.number)
        return model

    def _update(self, number: int) -> Floats:
        if self._pacer:
            return self._learner.sent(self._pacer.update(self._transcript.round(number)[Opening]), number)
        if number == 1:
            if (key := (self._held.digest, self._learner.limits(1))) not in self._first_update:
                self._first_update = {key: self._learner.train(self._held.model, 1, None)}
            return self._first_update[key]
        start = self._held.start(self._transcript.round(number)[Opening])
        return self._learner.train(start, number, self._transcript.round(number - 1).typical_size)

    def _heading(self) -> Floats:
        self._held.require_current()
        heading = self._learner.heading(self._held.model)
        heading *= NORM
        return np.rint(heading, out=heading)

    def _own_steps(self) -> Floats:
        return np.frombuffer(self._memory["update"]["steps"], "<i4").astype(np.float64)

    def _fault(self, update: Floats) -> str | None:
        if update.shape != (self._learner.parameters,):
            return f"its update has shape {update.shape}, not ({self._learner.parameters},)"
        return None if _claim(length(update)) is not None else "its update holds NaN or infinity"


def accepts(before: float | None, after: float | None, tolerance: float) -> bool:
    """A site's vote, from its validation error. With no data to judge by, it has nothing against a model."""
    if before is None or after is None:
        return True
    worst = LARGEST_CLAIM if _claim(before) is None else before + tolerance * max(before, SMALL_ERROR)
    return 0 <= after <= worst


def _claim(value: float | None) -> float | None:
    return value if value is not None and 0 <= value <= LARGEST_CLAIM else None


def _has_implied_norm(round: Round, mean: Floats) -> bool:
    """Whether the weighted mean, with the bound as 1, is as long as the bound and the inner products imply."""
    weighing, sites = round[Weighing], round[Intake].sites
    square, parameters = length(mean) ** 2, round[Opening].parameters
    if not weighing.products:
        return square <= 1 + gram.tolerance(parameters)
    shares = np.array([weighing.shares.get(site, 0) for site in sites])
    return gram.bears_out(gram.matrix(weighing.products, len(sites)), shares, square, parameters)
