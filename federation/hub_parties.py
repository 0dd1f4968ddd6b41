"""Running the ledger and the server from a hub's folder."""

import ipaddress
import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from ..crypto.identity import Identity
from ..ledger import store as stores
from ..ledger.store import Store
from ..proto import charter as charters
from ..proto import files, ports
from ..proto.charter import Charter
from ..proto.config import LEDGER, SERVER
from ..proto.errors import BractError, Refused
from ..proto.files import PathLike
from ..report.summary import Summary
from .folders import INIT, occupied, stored_log

if TYPE_CHECKING:
    from ..server.desk import Desk

_logger = logging.getLogger(__name__)


def run_ledger(folder: PathLike, *, listen: str | None = None, restore: PathLike | None = None) -> None:
    """Serve the ledger until the process is ended. It needs only `charter.json` and `ledger/` of the hub's folder.

    `restore` is a site's folder or its ledger.sqlite, to start from if the ledger's own file is lost or older.
    """
    from ..ledger.service import serve_ledger

    own = Path(folder) / LEDGER
    with occupied(own, remedy=f"Give the hub's folder, or one with the hub's {LEDGER} folder in it.") as identity:
        charter = _charter_of(identity, Path(folder))
        if restore is not None:
            _restore(own, stores.folder_of(restore), charter)
        address = listen or _interface(charter.ledger.address)
        serve_ledger(own, lambda: _charter_of(identity, Path(folder)), address=address, restored=restore is not None)


def run_server(folder: PathLike, *, listen: str | None = None, keep_ciphertexts: bool = True) -> Summary:
    """Coordinate the run, or the rest of it, and leave its summary and report in the hub's folder.

    A market's server goes on until the process is ended.
    """
    folder = Path(folder)
    with occupied(folder / SERVER, remedy=INIT) as identity:
        charter = _charter_of(identity, folder)
        if charter.terms.market:
            from ..market.depot import serve_market

            address = listen or _interface(charter.server.address)
            serve_market(folder / SERVER, charter, _latest(folder), address=address)

        from ..report.folder import publish
        from ..report.live import reporting
        from ..server.app import serve
        from ..server.desk import Desk

        desk = Desk(folder / SERVER, charter, keep_ciphertexts=keep_ciphertexts, latest=_latest(folder))
        with reporting(folder / SERVER, out=folder):
            serve(desk, address=listen or _interface(desk.ledger.log.transcript.membership.newest.server.address))
        return publish(folder / SERVER, out=folder)


@contextmanager
def hosted_desk(folder: Path, *, keep_ciphertexts: bool) -> Iterator["Desk"]:
    """`run_server` around a run that Flower's SuperLink carries."""
    from ..report.folder import publish
    from ..server.desk import Desk

    with occupied(folder / SERVER, remedy=INIT) as identity:
        if (charter := _charter_of(identity, folder)).terms.market:
            raise BractError("The charter is for a data market, which is no Flower app.", "Run `bract server`.")
        desk = Desk(folder / SERVER, charter, keep_ciphertexts=keep_ciphertexts, latest=_latest(folder))
        with closing(desk.ledger):
            yield desk
        publish(folder / SERVER, out=folder)


def _latest(folder: Path) -> Callable[[], Charter]:
    parse = lru_cache(maxsize=1)(Charter.parse)

    def latest() -> Charter:
        try:
            return parse(charters.read_text(folder / charters.FILE), folder / charters.FILE)
        except BractError as error:  # a slip of the operator's must not end the run
            raise Refused(error.cause) from None

    return latest


def _charter_of(identity: Identity, folder: Path) -> Charter:
    if not (path := folder / charters.FILE).exists():
        raise BractError(f"{folder} has no {charters.FILE}.", "Run `bract admit` with the sites' requests first.")
    if not (charter := Charter.read(path)).has(identity.name, identity.party):
        raise BractError(
            f"{path} has another {identity.name} than the one whose keys are here.",
            f"Use this hub's own {charters.FILE}, or run the {identity.name} where its keys are.",
        )
    return charter


def _interface(address: str) -> str:
    """Every interface, unless the charter names this machine alone."""
    host, port = ports.split(address)
    with suppress(ValueError):
        if host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback:
            return address
    return ports.join("::" if socket.has_dualstack_ipv6() else "0.0.0.0", port)


def _restore(own: Path, source: Path, charter: Charter) -> None:
    """Put a verified copy in the place of the ledger's file, which is set aside. A longer sound file stays."""
    if not (copy := stored_log(source)) or not (source / stores.FILE).exists():
        raise BractError(f"{source} holds no copy of a ledger.", f"Give a site's folder, or its {stores.FILE}.")
    if copy.charter.run != charter.run:
        raise BractError(f"The copy in {source} is of another run, {copy.charter.run}.", "Give a member's copy.")
    with suppress(BractError):
        if (kept := stored_log(own)) and kept.tree.leaves[: len(copy.tree)] == copy.tree.leaves:
            _logger.info("The ledger already has every entry of that copy.")
            return
    with closing(Store(source, writable=False)) as store:
        image = store.export()
    if old := sorted(own.glob(f"{stores.FILE}*"), reverse=True):
        aside = own / f"replaced-{len([*own.glob('replaced-*')]) + 1}"
        with files.writing(aside):
            aside.mkdir()
            for path in old:
                path.rename(aside / path.name)
        _logger.info("The ledger's old file is now in %s.", aside)
    files.write(own / stores.FILE, image)
    _logger.info("Restored %d entries from %s.", len(copy.tree), source)
