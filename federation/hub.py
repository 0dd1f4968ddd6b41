"""Drawing up the charter. Until the run has begun that replaces it; afterwards it drafts an amendment."""

import ipaddress
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from pydantic import ValidationError

from ..crypto.certificates import subject
from ..crypto.identity import Identity
from ..proto import charter as charters
from ..proto import files, ports
from ..proto.charter import Charter, Party, Service
from ..proto.config import LEDGER, SERVER, Terms
from ..proto.errors import BractError, Refused
from ..proto.files import PathLike
from ..proto.records import End
from ..proto.schema import Frozen, parse_document, suggest
from ..proto.settings import load_terms
from ..proto.text import read_text
from ..server.secret import ensure_secret
from ..strategies import check_strategy, make_strategy
from ..tasks import check_task
from .enrolment import Request
from .folders import INIT, has_keys, make_keys, parties_in, stored_log

FILE = "hub.json"
DEFAULT_PORT = 9092


class Hub(Frozen):
    """All of the charter but its members."""

    format: Literal[1] = 1
    terms: Terms
    server: Service
    ledger: Service

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (path := folder / FILE).exists():
            raise BractError(f"{folder} is not a hub.", INIT)
        text = read_text(path, limit=2**21)
        return parse_document(cls, text, source=path, kind="a hub's file", remedy="Restore it from a backup.")

    def write(self, folder: Path) -> None:
        files.write(folder / FILE, f"{self.model_dump_json(indent=1)}\n".encode())

    def with_party(self, name: str, party: Party) -> Self:
        return self.model_copy(update={name: Service(address=getattr(self, name).address, party=party)})


def init(
    folder: PathLike,
    *,
    host: str,
    config: PathLike | None = None,
    port: int | None = None,
    ledger_host: str | None = None,
) -> tuple[Hub, Charter | None]:
    """Make a hub that sites reach at `host`. Run again, it keeps its keys, and redraws any charter.

    The server takes `port` and the ledger the next. Without `config` or `port`, the hub keeps what it had.
    """
    folder = Path(folder)
    if has_keys(folder):
        raise BractError(f"{folder} is a site's folder.", "Give the hub a folder of its own.")
    old = Hub.read(folder) if (folder / FILE).exists() else None
    terms = load_terms(Path(config)) if config else old.terms if old else Terms()
    if options := check_task(terms.task):
        options.require_surveyed()
    check_strategy(terms)
    if port is None:
        port = ports.split(old.server.address)[1] if old else DEFAULT_PORT
    ports.check_pair(port)
    if old and not ledger_host and ports.split(old.ledger.address)[0] != ports.split(old.server.address)[0]:
        ledger_host = ports.split(old.ledger.address)[0]
    addresses = ports.join(_host(host), port), ports.join(_host(ledger_host or host), port + 1)

    hub = Hub(
        terms=terms,
        server=Service(
            address=addresses[0], party=old.server.party if old else make_keys(folder / SERVER, SERVER).party
        ),
        ledger=Service(
            address=addresses[1], party=old.ledger.party if old else make_keys(folder / LEDGER, LEDGER).party
        ),
    )
    if not old:
        ensure_secret(folder / SERVER)
    return hub, _Draft(folder).finish_if_any(hub)


def admit(folder: PathLike, requests: Iterable[PathLike], *, replace: bool = False) -> Charter:
    """Add those who sent `requests` to the charter. `replace` lets new keys take a name that is in use."""
    hub, draft = Hub.read(Path(folder)), _Draft(Path(folder))
    seen: dict[str, Party] = {}
    for path in requests:
        request = Request.read(Path(path))
        name, party = request.name, request.party
        if seen.setdefault(name, party) != party:
            raise BractError(f"Two requests have the name {name}.", "Have one of them enroll again under another.")
        holder = hub.ledger.party if name == LEDGER else draft.members.get(name)
        if holder and holder.fingerprint != party.fingerprint and not replace:
            raise BractError(f"The charter has other keys for {name}.", "If those are to go, add --replace.")
        if name == LEDGER:
            hub = hub.with_party(LEDGER, party)
        else:
            draft.members[name] = party
    return draft.finish(hub)


def remove(folder: PathLike, names: Iterable[str]) -> Charter:
    hub, draft = Hub.read(Path(folder)), _Draft(Path(folder))
    for name in dict.fromkeys(names):
        if name not in draft.members:
            raise BractError(f"{name!r} is not in the charter.", suggest(name, draft.members))
        del draft.members[name]
    return draft.finish(hub)


def renew(folder: PathLike) -> Charter | None:
    """Give the certificates in `folder` new dates. A hub redraws its charter; anyone else gets a new request."""
    folder = Path(folder)
    renewed = [Identity.read(own).renew(own) for own in parties_in(folder)]
    if not (folder / FILE).exists():
        Request.write(folder, renewed[0])
        return None
    hub = Hub.read(folder)
    for identity in renewed:
        if getattr(hub, identity.name).party.fingerprint == identity.party.fingerprint:
            hub = hub.with_party(identity.name, identity.party)
    return _Draft(folder).finish_if_any(hub)


class _Draft:
    def __init__(self, folder: Path) -> None:
        self._folder, path = folder, folder / charters.FILE
        self._last = Charter.read(path) if path.exists() else None
        self._begun = bool(self._last and self._last.revision)
        if log := stored_log(folder):
            if log.transcript.run.get(End):
                raise BractError(f"The run in {folder} has ended.", "For another run, make a new hub.")
            recorded = log.transcript.membership.proposal or log.charter
            if not (self._last and self._last.run == recorded.run and self._last.revision > recorded.revision):
                self._last = recorded
            self._begun = True
        self.members = dict(self._last.members) if self._last else {}

    def finish_if_any(self, hub: Hub) -> Charter | None:
        if self._last:
            return self.finish(hub)
        hub.write(self._folder)
        return None

    def finish(self, hub: Hub) -> Charter:
        charter, last = self._draw_up(hub), self._last
        if last and self._begun:
            amendment = self._draw_up(hub, founding=last.run, revision=last.revision + 1)
            try:
                amendment.check_amends(last)
            except Refused as refusal:
                raise BractError(f"The run has begun, and {refusal}.", "For another run, make a new hub.") from None
            same = (charter.services, charter.members) == (last.services, last.members)
            charter = last if same else amendment
        hub.write(self._folder)
        files.write(self._folder / charters.FILE, charter.text.encode())
        return charter

    def _draw_up(self, hub: Hub, *, founding: str | None = None, revision: int = 0) -> Charter:
        try:
            charter = Charter(
                terms=hub.terms,
                strategy_version=make_strategy(hub.terms).version,
                server=hub.server,
                ledger=hub.ledger,
                members=self.members,
                founding=founding,
                revision=revision,
            )
        except ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise BractError(f"No charter can be drawn up: {reason}") from None
        if len({subject(party.authority) for party in charter.parties.values()}) < len(charter.parties):
            raise BractError("Two parties' certificates have the same subject.", "Have the newer one enroll afresh.")
        return Charter.parse(charter.text)


def _host(given: str) -> str:
    host = given.strip().removeprefix("[").removesuffix("]")
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        if address.is_unspecified or "%" in host:
            raise BractError(f"Sites cannot dial {given}.", "Give the name or address by which they reach the hub.")
        return str(address)
    if len(host) > 253 or not re.fullmatch(r"(?![\d.]+$)(\w[\w-]{0,62}\.)*\w[\w-]{0,62}\.?", host, re.ASCII):
        raise BractError(
            f"{given!r:.80} is not a host name or an IP address.",
            "Give one such as hub.example.org, with no scheme and no port; the port goes in --port.",
        )
    return host
