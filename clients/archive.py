"""A site's verified copy of the ledger, with the referee that judges each entry."""

from pathlib import Path

from ..crypto.identity import Identity
from ..ledger.client import LedgerClient
from ..ledger.log import Log
from ..ledger.store import Store
from ..proto.charter import Charter
from ..strategies import chartered_strategy
from ..strategies.referee import Referee


class Archive:
    """The simulated sites that take turns in one process share one, and so verify each entry once."""

    def __init__(self, folder: Path, charter: Charter, home: Path | None = None) -> None:
        """`charter` is one that the site's operator has accepted."""
        self.log = Log(charter)
        self.referee = Referee(self.log.transcript, chartered_strategy(charter, home))
        self.log.observe = self.referee.observe
        self._store, self._clients = Store(folder, writable=True), dict[str, LedgerClient]()

    def client(self, identity: Identity) -> LedgerClient:
        if identity.name not in self._clients:
            self._clients[identity.name] = LedgerClient(identity, self.log, self._store)
        return self._clients[identity.name]
