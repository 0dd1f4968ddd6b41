"""The ledger, the server and a site as a simulation starts them, as processes or as containers.

Each makes its own keys and puts the public half in a folder that all share. The server draws up the
charter from those, and everyone checks it against the configuration before they take part.
"""

import time
from dataclasses import dataclass
from pathlib import Path

from ..crypto.identity import Identity
from ..proto import charter as charters
from ..proto import files, ports
from ..proto.charter import Charter, Party, Service
from ..proto.config import LEDGER, SERVER, Config
from ..proto.errors import BractError
from ..server import secret
from ..strategies import make_strategy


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

    def play(self, name: str, folder: Path) -> None:
        """Be the party `name`, with `folder` as its own. The imports wait, so that only sites load torch."""
        if name == LEDGER:
            from ..ledger.service import serve_ledger

            charter = self._enter(name, folder)
            serve_ledger(folder, lambda: charter, address=self._listen_on(name))
        elif name == SERVER:
            from ..server.app import serve
            from ..server.desk import Desk

            files.write(folder / secret.FILE, secret.simulated_secret(self.config.seed), secret=True)
            serve(Desk(folder, self._enter(name, folder), home=self.home), address=self._listen_on(name))
        else:
            from ..clients.app import attend
            from ..clients.learner import Learner
            from ..clients.site import Site
            from .attacks import make_conduct

            # A site with bad data fails here, before there is a charter, so nobody starts to train.
            site = self.config.sites[name]
            conduct = make_conduct(site.attack)
            learner = Learner(name, self.config.terms, site, conduct, home=self.home, split=self.config.split)
            attend(Site(folder, self._enter(name, folder), learner, self.home))

    def _enter(self, name: str, folder: Path) -> Charter:
        party = Identity.ensure(folder, name).party
        files.write(self.exchange / "parties" / f"{name}.json", party.model_dump_json().encode())
        path = self.exchange / charters.FILE
        if name == SERVER and not path.exists():
            files.write(path, self._draw_up().text.encode())
        charter = Charter.read(_awaited(path))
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
