"""When a site in an asynchronous run trains, offers, waits and rests. The ledger tells it all that it needs."""

import logging
from concurrent.futures import Future
from dataclasses import replace

from ..crypto.fixed import Floats, length
from ..proto.errors import Refused
from ..proto.records import Founding, Intake, Offer, Opening, Outcome, Weighing
from ..proto.transcript import MOST_OFFERS, Recorder, Round
from ..strategies import rules
from ..strategies.referee import Referee
from .holding import Holding
from .learner import Learner
from .memory import Groups
from .trainer import Stint, Worker, begun, fused_with, one_pass

_LONGEST = 1.25
"""In typical lengths: a stale update is from when all were longer, and is cut down to this."""
_logger = logging.getLogger(__name__)


class Pacer:
    """An offered update is on disk. A restart costs only the passes since."""

    def __init__(
        self, learner: Learner, referee: Referee, ledger: Recorder, memory: Groups, held: Holding, worker: Worker
    ) -> None:
        assert referee.lobby
        self._learner, self._name, self._memory, self._held, self._worker = learner, learner.name, memory, held, worker
        self._referee, self._lobby, self._strategy = referee, referee.lobby, referee.lobby.strategy
        self._ledger, self._transcript = ledger, ledger.transcript
        kept = memory["stint"].get("offer")
        self._offer = Offer.model_validate_json(kept) if kept else None
        self._pass: Future[Stint] | None = None
        self._peers: tuple[int, dict[str, bytes]] = 0, {}
        self._rest = 0, 0.0
        """After which round it was last told to rest, and until when at most."""

    def look(self) -> None:
        if self._referee.status:
            self.stop()
        elif self._pass:
            if self._pass.done():
                done, self._pass = self._pass, None
                self._carry_on(done.result())
        elif self._learner.size and self._transcript.run.get(Founding) and self._is_free() and not self._rests():
            self._begin()

    def stop(self) -> None:
        self._worker.stop()

    def has_offered(self, round: Round) -> bool:
        """Whether it has the round's update. One from a first model other than the federation's is of no use."""
        is_alike = self._held.first_digest == self._transcript.rounds[0][Opening].model
        return any(offer == self._offer and (offer.base or is_alike) for offer in round.offers.get(self._name, [])[-1:])

    def update(self, opening: Opening) -> Floats:
        """The last offer's, for the model that the round starts from."""
        stint = Stint.read(self._memory["stint"])
        update = self._learner.news(stint.shared, stint.own, self._held.start(opening))
        longest = _LONGEST * rules.typical_norm(opening.bound)
        if stint.offer.staleness(opening.round) and length(update) > longest:
            update *= longest / length(update)
        return update

    def meet(self, round: int, site: str, model: bytes) -> None:
        """Open scoring has shown it a peer's model."""
        if self._strategy.fusion and site != self._name:
            self._peers = round, (self._peers[1] if self._peers[0] == round else {}) | {site: model}

    def own_model(self) -> bytes | None:
        """Under fusion, the site's own at the end of the run."""
        if not (self._strategy.fusion and self._offer):
            return None
        return fused_with(
            self._learner, self._strategy, Stint.read(self._memory["stint"]), self._others(self._held.model)
        )

    def _begin(self) -> None:
        if self._held.is_behind or self._held.is_unscaled:
            return
        charter, closed, strategy = self._transcript.charter, self._transcript.closed, self._strategy
        kept, was_sound = self._memory["stint"], self._offer and self._offer.norm is not None
        last = Stint.read(kept) if self._offer and (strategy.fusion or (charter.terms.blend and was_sound)) else None
        shared = self._held.ahead(len(closed), charter.terms.min_contributors)
        stint = begun(len(closed), shared, kept["notes"] if was_sound else b"")
        others, fused, size = self._others(shared), self._held.model, closed[-1].typical_size if closed else None

        def first_pass(learner: Learner) -> Stint:
            start = shared
            if last and strategy.fusion:
                start = fused_with(learner, strategy, last, others)
            elif last:
                start = learner.towards(shared, last.own, charter.terms.blend)
            return one_pass(learner, strategy, replace(stint, own=start), fused, size)

        self._pass = self._worker.submit(first_pass)

    def _carry_on(self, stint: Stint) -> None:
        strategy, transcript, closed = self._strategy, self._transcript, self._transcript.closed
        assert self._referee.strategy
        offer, round, rounds = stint.offer, len(transcript.rounds) + 1, transcript.charter.terms.rounds
        if offer.passes >= strategy.silence or self._referee.strategy.speaks(offer, round, rounds):
            self._put(stint)
            self.look()
            return
        fused, size = self._held.model, closed[-1].typical_size if closed else None
        self._pass = self._worker.submit(lambda learner: one_pass(learner, strategy, stint, fused, size))

    def _put(self, stint: Stint) -> None:
        self._memory["stint"], self._offer = stint.stored(), stint.offer
        if self._lobby.is_too_old(stint.offer, len(self._transcript.rounds) + 1):
            _logger.info("Its update is from too old a model, that of round %d. It starts anew.", stint.offer.base)

    def _is_free(self) -> bool:
        """Whether its last offer is done with. One that is not on the ledger yet, or came to nothing, goes there."""
        transcript, offer = self._transcript, self._offer
        if not offer:
            return True
        standing = transcript.offers.get(self._name, [])
        round = next(
            (each for each in transcript.rounds[offer.base :] if offer in each.offers.get(self._name, ())), None
        )
        if not round:
            if offer not in standing:
                if len(standing) == MOST_OFFERS or offer.base > len(transcript.closed):
                    return False
                try:
                    self._ledger.append(offer)
                except Refused:  # the run has just ended, or this site has been removed
                    return False
                return self._is_free()
            return self._lobby.is_too_old(offer, len(transcript.rounds) + 1)
        if self._name not in round[Opening].sites:
            return True
        if not round.get(Outcome):
            return False
        is_wasted = round[Outcome].cause == "too-few" and self._name in round[Intake].sites
        if is_wasted and round[Weighing].quality.get(self._name, 1) and self._name not in round[Weighing].unfit:
            stint = Stint.read(self._memory["stint"])
            self._put(replace(stint, offer=offer.model_copy(update={"repeat": offer.repeat + 1})))
            return self._is_free()
        return True

    def _rests(self) -> bool:
        """If no round closes for far longer than the last one's sites took, a selected site may be gone."""
        closed = self._transcript.closed
        if not (closed and self._name in closed[-1][Outcome].resting):
            return False
        if self._rest[0] != len(closed):
            longest = max((offers[-1].milliseconds / 1000 for offers in closed[-1].offers.values()), default=0)
            self._rest = len(closed), self._worker.now() + min(1 + 3 * longest, self._transcript.charter.terms.deadline)
        return self._worker.now() < self._rest[1]

    def _others(self, shared: bytes) -> list[tuple[bytes, int]]:
        """The last sum's other contributors: each by itself if the site has seen them, or else all in the one model."""
        last = next((each for each in reversed(self._transcript.closed) if each[Outcome].verdict == "accepted"), None)
        sites = [site for site in last[Weighing].weights if site != self._name] if last else []
        if last and sites and self._peers[0] == last.number and self._peers[1].keys() >= {*sites}:
            return [(self._peers[1][site], 1) for site in sites]
        return [(shared, max(1, len(sites)))]
