"""All that the server keeps in its folder."""

from collections.abc import Callable
from pathlib import Path

from ..crypto.identity import Identity
from ..ledger.client import LedgerClient
from ..ledger.log import Log
from ..ledger.store import Store
from ..proto import files
from ..proto.charter import Charter
from ..strategies import chartered_strategy
from ..strategies.referee import Referee
from .attendance import Attendance
from .payloads import Payloads
from .secret import ensure_secret


class Desk:
    def __init__(
        self,
        folder: Path,
        charter: Charter,
        *,
        keep_ciphertexts: bool = False,
        latest: Callable[[], Charter] | None = None,
        home: Path | None = None,
    ) -> None:
        """`latest` gives the charter as the operator wants it now, which the server then proposes."""
        self.identity, self.secret = Identity.read(folder), ensure_secret(folder)
        self.keep_ciphertexts, self.latest = keep_ciphertexts, latest or (lambda: charter)
        log = Log(charter)
        self.referee = Referee(log.transcript, chartered_strategy(charter, home))
        log.observe = self.referee.observe
        self.ledger = LedgerClient(self.identity, log, Store(folder, writable=True))
        self.payloads = Payloads(folder / files.PAYLOADS)
        self.payloads.sweep()
        self.attendance = Attendance(folder, self.ledger)
