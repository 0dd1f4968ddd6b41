"""The ledger, the server and a site as a simulation starts them, as processes or as containers.

Each makes its own keys and puts the public half in a folder that all share. The server draws up the
charter from those, and everyone checks it against the configuration before they take part.
"""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..crypto.identity import Identity
from ..proto import charter as charters
from ..proto import files, ports
from ..proto.charter import Charter, Party, Service
from ..proto.config import LEDGER, SERVER, Config
from ..proto.errors import BractError
from ..server import secret
from ..strategies import make_strategy

if TYPE_CHECKING:
    from ..clients.learner import Learner
    from ..server.desk import Desk


@dataclass(frozen=True)
class Stage:
    config: Config
    home: Path
    """The folder that a strategy's file is relative to."""
    exchange: Path
    addresses: dict[str, str]
    """Where the others reach the server and the ledger."""
    interface: str
    """Where those two listen."""
    engine: str = "local"
    cluster: str | None = None
    """The address of a Ray cluster that is running."""

    def play(self, name: str, folder: Path) -> None:
        """Be the party `name`, with `folder` as its own. The imports wait, so that only sites load torch."""
        if name == LEDGER:
            from ..ledger.service import serve_ledger

            charter = self._enter(name, folder)
            serve_ledger(folder, lambda: charter, address=self._listen_on(name))
        elif name == SERVER:
            from ..server.app import serve

            serve(self.desk(folder), address=self._listen_on(name))
        else:
            from ..clients.archive import Archive
            from ..clients.line import attend
            from ..clients.site import Site

            # A site with bad data fails here, before there is a charter, so nobody starts to train.
            learner = self.learner(name)
            attend(Site(folder, Archive(folder, self._enter(name, folder), self.home), learner))

    def desk(self, folder: Path) -> "Desk":
        from ..server.desk import Desk

        files.write(folder / secret.FILE, secret.simulated_secret(self.config.seed), secret=True)
        return Desk(folder, self._enter(SERVER, folder), home=self.home)

    def learner(self, name: str) -> "Learner":
        from ..clients.learner import Learner
        from .attacks import make_conduct

        site = self.config.sites[name]
        return Learner(
            name, self.config.terms, site, make_conduct(site.attack), home=self.home, split=self.config.split
        )

    def announce(self, name: str, folder: Path) -> Party:
        party = Identity.ensure(folder, name).party
        files.write(self.exchange / "parties" / f"{name}.json", party.model_dump_json().encode())
        return party

    def charter(self) -> Charter:
        return Charter.read(_awaited(self.exchange / charters.FILE))

    def _enter(self, name: str, folder: Path) -> Charter:
        party = self.announce(name, folder)
        if name == SERVER and not (path := self.exchange / charters.FILE).exists():
            files.write(path, self._draw_up().text.encode())
        charter = self.charter()
        if (charter.terms, list(charter.members), charter.parties.get(name)) != (
            self.config.terms,
            list(self.config.sites),
            party,
        ):
            raise BractError(
                "The run under way has another configuration or other keys.",
                "Change the configuration back, or start afresh with `docker compose down --volumes`.",
            )
        return charter

    def _draw_up(self) -> Charter:
        def party(name: str) -> Party:
            return Party.model_validate_json(_awaited(self.exchange / "parties" / f"{name}.json").read_bytes())

        return Charter(
            terms=self.config.terms,
            strategy_version=make_strategy(self.config.terms, self.home).version,
            server=Service(address=self.addresses[SERVER], party=party(SERVER)),
            ledger=Service(address=self.addresses[LEDGER], party=party(LEDGER)),
            members={name: party(name) for name in self.config.sites},
        )

    def _listen_on(self, name: str) -> str:
        return ports.join(self.interface, ports.split(self.addresses[name])[1])


def _awaited(path: Path) -> Path:
    while not path.exists():
        time.sleep(0.02)
    return path
