"""A site's part in the census: it gives its statistics encrypted, and scales its first model by their sum."""

from collections.abc import Callable

from ..crypto import wide
from ..crypto.cipher import SiteKey
from ..proto.charter import sha256
from ..proto.errors import Refused
from ..proto.records import Census, Statistics
from ..proto.transcript import Recorder, Round
from .holding import Holding
from .learner import Learner
from .memory import Groups


class Respondent:
    def __init__(
        self, learner: Learner, ledger: Recorder, memory: Groups, key: Callable[[], SiteKey], held: Holding
    ) -> None:
        self._learner, self._ledger, self._memory, self._key, self._held = learner, ledger, memory, key, held

    def count(self, run: Round, _: list[bytes]) -> list[bytes]:
        """Asked again under the same key, it gives the same bytes."""
        transcript, learner = self._ledger.transcript, self._learner
        if learner.statistics is None or transcript.rounds:
            raise Refused("no census is due")
        if self._memory["statistics"].get("dealing") != (dealing := b"%d" % transcript.membership.dealing.number):
            payload = self._key().encrypt(wide.to_digits(learner.statistics)) if learner.size else b""
            self._memory["statistics"] = {"dealing": dealing, "payload": payload}
        payload = self._memory["statistics"]["payload"]
        if learner.name not in run.all(Statistics):
            self._ledger.append(Statistics(payload=sha256(payload) if payload else None, count=len(learner.statistics)))
        return [payload]

    def scale(self, run: Round, payloads: list[bytes]) -> str | None:
        """Hold the model that the sum leads to. Returns any reason to doubt the sum."""
        census, learner = run[Census], self._learner
        if learner.statistics is None or self._ledger.transcript.rounds:
            raise Refused("no census is due")
        if not census.sum:
            return "there is no sum, since too few sites gave statistics to hide each other"
        require_hash(payloads, census.sum)
        size = len(learner.statistics) * wide.DIGITS
        totals = wide.from_digits(self._key().open_sum(payloads[0], size)[:size])
        self._held.begin(learner.scaled(totals))
        return learner.doubt(totals) if learner.name in census.sites else None


def require_hash(payloads: list[bytes], *digests: str | None) -> None:
    if (*map(sha256, payloads),) != digests:
        raise Refused("the server's ciphertext is not the one on the ledger")
