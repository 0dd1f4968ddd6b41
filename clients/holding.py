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
        self._keeps_previous = learner.momentum(MAX_SITES) > 0
        self.first_digest = sha256(learner.first_model)
        self.digest = memory["model"].get("digest", b"").decode() or self.first_digest
        self._previous_digest = memory["model"].get("previous digest", b"").decode()
        self._compared: str | None = None
        self._start = 0, b""

    @property
    def model(self) -> bytes:
        return self._memory["model"].get("model", self._learner.first_model)

    @property
    def is_behind(self) -> bool:
        return self._transcript.model not in (None, self.digest) or self._previous not in (None, self._previous_digest)

    def start(self, opening: Opening) -> bytes:
        """What the round's sites train from, and its sum is added to."""
        if not (self._previous and (momentum := self._learner.momentum(len(opening.sites)))):
            return self.model
        if self._start[0] != opening.round:
            self._start = opening.round, self._learner.ahead(self.model, self._memory["model"]["previous"], momentum)
        return self._start[1]

    def require_current(self) -> None:
        if self.is_behind:
            raise Refused("this site holds another model")

    def consider(self, candidate: bytes) -> None:
        """Keep the model that a sum leads to, until the ledger says whether it counts."""
        self._memory["candidate"], self._compared = {"model": candidate}, None

    def follow_ledger(self) -> None:
        if self.is_behind and self._compared != self._transcript.model:
            self._compared = self._transcript.model
            self.take(self._memory["candidate"].get("model", b""), self.model if self._previous else b"")

    def take(self, model: bytes, previous: bytes = b"") -> bool:
        """Hold them if they are the ledger's."""
        digests = sha256(model), sha256(previous)
        if current := digests[0] == self._transcript.model and self._previous in (None, digests[1]):
            named = {"digest": digests[0].encode(), "previous digest": digests[1].encode()}
            self._memory["model"] = {"model": model, "previous": previous, **named}
            self.digest, self._previous_digest = digests
        return current

    def snapshot(self, member: str) -> list[bytes]:
        """The models, for that member's eyes alone."""
        self.require_current()
        if (party := self._transcript.charter.members.get(member)) is None:
            raise Refused(f"{member!a:.70} is not a member")
        models = [self.model, *([self._memory["model"]["previous"]] if self._previous else [])]
        whole = b"".join(map(self._learner.pack, models))
        return [seal(whole[at : at + _PIECE], party, purpose=self._purpose) for at in range(0, len(whole), _PIECE)]

    def catch_up(self, identity: Identity, snapshot: Sequence[bytes]) -> None:
        whole = b"".join(identity.unseal(piece, purpose=self._purpose) for piece in snapshot)
        models = [whole[: len(whole) // 2], whole[len(whole) // 2 :]] if self._previous else [whole]
        if self.take(*map(self._learner.unpack, models)):
            return
        if self._learner.has_frozen and self.first_digest != self._transcript.rounds[0][Opening].model:
            raise BractError(
                "This site built another first model than the federation's, and frozen layers are never sent.",
                "Give it the same pretrained weights, task and torch as the other sites.",
            )
        raise Refused("the snapshot is not the model on the ledger")

    @property
    def _previous(self) -> str | None:
        """The hash of the model before, if the next round needs it. A veto ends the momentum."""
        closed = self._transcript.closed if self._keeps_previous else []
        moving = (
            closed and len(closed) < self._transcript.charter.terms.rounds and closed[-1][Outcome].verdict == "accepted"
        )
        return closed[-1][Opening].model if moving else None

    @property
    def _purpose(self) -> bytes:
        return f"bract snapshot v1 {self._transcript.charter.run}".encode()
