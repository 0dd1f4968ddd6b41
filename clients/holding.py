"""The model that a site holds, and the two ways it moves on: by a sum, or by another site's snapshot."""

from collections.abc import Sequence

from ..crypto.identity import Identity, seal
from ..proto.charter import sha256
from ..proto.config import MAX_SITES
from ..proto.errors import BractError, Refused
from ..proto.records import Opening, Outcome
from ..proto.transcript import Transcript
from .learner import Learner
from .memory import Groups

_PIECE = 2**26
"""A snapshot is sealed in pieces, because HPKE's cipher stops at 2 GiB. The model's hash on the ledger binds them."""


class Holding:
    """Under momentum it also holds the model before, since a round then starts from both."""

    def __init__(self, learner: Learner, transcript: Transcript, memory: Groups) -> None:
        self._learner, self._transcript, self._memory = learner, transcript, memory
        learner.join(transcript, memory)
        self._keeps_previous = learner.momentum(MAX_SITES) > 0
        self.first_digest = memory["first"].get("digest", b"").decode() or sha256(learner.first_model)
        self.digest = memory["model"].get("digest", b"").decode() or self.first_digest
        self._previous_digest = memory["model"].get("previous digest", b"").decode()
        self._compared: int | None = None
        self._start = (0, 0.0), b""

    @property
    def model(self) -> bytes:
        return self._memory["model"].get("model", self._learner.first_model)

    @property
    def is_unscaled(self) -> bool:
        """Whether its task needs a census, and it has neither that nor a snapshot."""
        return self._learner.statistics is not None and not self._memory["model"]

    def begin(self, model: bytes) -> None:
        """Hold the first model as the census has scaled it."""
        self.digest = self.first_digest = sha256(model)
        self._memory["first"] = {"digest": self.digest.encode()}
        self._memory["model"] = {"model": model, "digest": self.digest.encode()}

    @property
    def is_behind(self) -> bool:
        return not self.holds(len(self._transcript.closed))

    def holds(self, closed: int) -> bool:
        """Whether it has what the ledger named when that many rounds had closed."""
        return self._fits(closed, self.digest, self._previous_digest)

    def start(self, opening: Opening) -> bytes:
        """What the round's sites train from, and its sum is added to."""
        return self.ahead(opening.round - 1, len(opening.sites))

    def ahead(self, closed: int, sites: int) -> bytes:
        """The model that it `holds`, moved on by the momentum of a round of that many sites."""
        if not (self._previous(closed) and (momentum := self._learner.momentum(sites))):
            return self.model
        if self._start[0] != (key := (closed, momentum)):
            self._start = key, self._learner.towards(self.model, self._memory["model"]["previous"], -momentum)
        return self._start[1]

    def require_current(self) -> None:
        if self.is_behind:
            raise Refused("this site holds another model")

    def consider(self, candidate: bytes, round: int) -> None:
        """Keep the model that a round's sum leads to, until the ledger says whether it counts."""
        self._memory["candidate"], self._compared = {"model": candidate, "round": b"%d" % round}, None

    def follow_ledger(self) -> None:
        if self.is_behind and self._compared != (closed := len(self._transcript.closed)):
            self._compared, candidate = closed, self._memory["candidate"]
            if 0 < (round := int(candidate.get("round", closed))) <= closed and self.holds(round - 1):
                self.take(candidate.get("model", b""), self.model if self._previous(round) else b"", closed=round)

    def take(self, model: bytes, previous: bytes = b"", *, closed: int | None = None) -> bool:
        """Hold them if they are the ledger's: now, or when that many rounds had closed."""
        digests = sha256(model), sha256(previous)
        if current := bool(self._transcript.rounds) and self._fits(closed or len(self._transcript.closed), *digests):
            named = {"digest": digests[0].encode(), "previous digest": digests[1].encode()}
            self._memory["model"] = {"model": model, "previous": previous, **named}
            self.digest, self._previous_digest = digests
        return current

    def snapshot(self, member: str) -> list[bytes]:
        """The models, for that member's eyes alone."""
        self.require_current()
        if (party := self._transcript.charter.members.get(member)) is None:
            raise Refused(f"{member!a:.70} is not a member")
        models = [self.model, *([self._memory["model"]["previous"]] if self._moving else [])]
        whole = b"".join(map(self._learner.pack, models))
        return [seal(whole[at : at + _PIECE], party, purpose=self._purpose) for at in range(0, len(whole), _PIECE)]

    def catch_up(self, identity: Identity, snapshot: Sequence[bytes]) -> None:
        whole = b"".join(identity.unseal(piece, purpose=self._purpose) for piece in snapshot)
        models = [whole[: len(whole) // 2], whole[len(whole) // 2 :]] if self._moving else [whole]
        if self.take(*map(self._learner.unpack, models)):
            return
        if self._learner.has_frozen and self.first_digest != self._transcript.rounds[0][Opening].model:
            raise BractError(
                "This site built another first model than the federation's, and frozen layers are never sent.",
                "Give it the same pretrained weights, task and torch as the other sites.",
            )
        raise Refused("the snapshot is not the model on the ledger")

    def _fits(self, closed: int, digest: str, previous: str) -> bool:
        rounds = self._transcript.rounds
        named = rounds[closed][Opening].model if closed < len(rounds) else self._transcript.model
        return named in (None, digest) and self._previous(closed) in (None, previous)

    def _previous(self, closed: int) -> str | None:
        """The hash of the model before, if the round after that many needs it. A veto ends the momentum."""
        if not (self._keeps_previous and 0 < closed < self._transcript.charter.terms.rounds):
            return None
        last = self._transcript.round(closed)
        return last[Opening].model if last[Outcome].verdict == "accepted" and not last[Outcome].passed else None

    @property
    def _moving(self) -> bool:
        return bool(self._previous(len(self._transcript.closed)))

    @property
    def _purpose(self) -> bytes:
        return f"bract snapshot v1 {self._transcript.charter.run}".encode()
