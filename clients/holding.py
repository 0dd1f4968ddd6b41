"""The model that a site holds, and the two ways it moves on: by a sum, or by another site's snapshot."""

from ..crypto.identity import Identity, seal
from ..proto.charter import sha256
from ..proto.errors import Refused
from ..proto.transcript import Transcript
from .learner import Learner
from .memory import Groups

_PIECE = 2**26
"""A snapshot is sealed in pieces, because HPKE's cipher stops at 2 GiB. The model's hash on the ledger binds them."""


class Holding:
    def __init__(self, learner: Learner, transcript: Transcript, memory: Groups) -> None:
        self._learner, self._transcript, self._memory = learner, transcript, memory
        self.first_digest = sha256(learner.first_model)
        self.digest = memory["model"].get("digest", b"").decode() or self.first_digest
        self._compared: str | None = None

    @property
    def model(self) -> bytes:
        return self._memory["model"].get("model", self._learner.first_model)

    @property
    def is_behind(self) -> bool:
        return self._transcript.model not in (None, self.digest)

    def require_current(self) -> None:
        if self.is_behind:
            raise Refused("this site holds another model")

    def consider(self, candidate: bytes) -> None:
        """Keep the model that a sum leads to, until the ledger says whether it counts."""
        self._memory["candidate"], self._compared = {"model": candidate}, None

    def follow_ledger(self) -> None:
        if self.is_behind and self._compared != self._transcript.model:
            self._compared = self._transcript.model
            self.take(self._memory["candidate"].get("model", b""))

    def take(self, model: bytes) -> bool:
        """Hold `model` if it is the ledger's."""
        if current := (digest := sha256(model)) == self._transcript.model:
            self._memory["model"] = {"model": model, "digest": digest.encode()}
            self.digest = digest
        return current

    def snapshot(self, member: str) -> list[bytes]:
        """The model, for that member's eyes alone."""
        self.require_current()
        if (party := self._transcript.charter.members.get(member)) is None:
            raise Refused(f"{member!a:.70} is not a member")
        model = self._learner.pack(self.model)
        return [seal(model[at : at + _PIECE], party, purpose=self._purpose) for at in range(0, len(model), _PIECE)]

    def catch_up(self, identity: Identity, snapshot: list[bytes]) -> None:
        packed = b"".join(identity.unseal(piece, purpose=self._purpose) for piece in snapshot)
        if not self.take(self._learner.unpack(packed)):
            raise Refused("the snapshot is not the model on the ledger")

    @property
    def _purpose(self) -> bytes:
        return f"bract snapshot v1 {self._transcript.charter.run}".encode()
