"""The charters that a site's operator has accepted. The site takes part under no other, and approves no other."""

import logging
from contextlib import suppress
from pathlib import Path

from ..crypto.identity import Identity
from ..ledger.client import LedgerClient
from ..proto import files
from ..proto.charter import Charter
from ..proto.errors import Refused
from ..proto.records import Consent

_logger = logging.getLogger(__name__)


def accept(folder: Path, charter: Charter) -> None:
    files.write(_path(folder, charter), charter.text.encode())


def has_accepted(folder: Path, charter: Charter) -> bool:
    return _path(folder, charter).exists()


def last_accepted(folder: Path) -> Charter | None:
    paths = sorted((folder / "accepted").glob("*.json"), key=lambda path: path.stat().st_mtime_ns)
    return Charter.read(paths[-1]) if paths else None


class Standing:
    """Where a running site stands with the charters on the ledger."""

    def __init__(self, folder: Path, identity: Identity, ledger: LedgerClient) -> None:
        self._folder, self._identity, self._ledger = folder, identity, ledger
        self._membership = ledger.log.transcript.membership
        self._announced = {self._membership.charter.fingerprint}

    @property
    def objection(self) -> str | None:
        """A majority of an accepted charter's members can amend it. What came before it binds this site to nothing."""
        charter = self._membership.charter
        if not any(map(self._accepted, self._membership.charters)):
            return f"this site's operator has not accepted the charter in force, {charter.fingerprint}"
        return None if charter.has(self._identity.name, self._identity.party) else "this site is not a member"

    def consider_proposal(self) -> None:
        """Consent if the operator has accepted it, and else tell the operator."""
        membership = self._membership
        if len(membership.charters) > 1 and self._is_news(membership.charter.fingerprint):
            _logger.info("An amendment is in force. It %s.", membership.charter.changes_from(membership.charters[-2]))
        if not (proposal := membership.proposal) or self._identity.name in membership.consents:
            return
        if self._accepted(proposal):
            with suppress(Refused):  # it has just been enacted or replaced
                self._ledger.append(Consent(charter=proposal.fingerprint))
        elif self._is_news(f"proposal {proposal.fingerprint}"):
            _logger.warning("%s To approve it, run `bract approve %s`.", membership.pending, self._folder)

    def _accepted(self, charter: Charter) -> bool:
        return charter.fingerprint == self._membership.given.fingerprint or has_accepted(self._folder, charter)

    def _is_news(self, what: str) -> bool:
        new = what not in self._announced
        self._announced.add(what)
        return new


def _path(folder: Path, charter: Charter) -> Path:
    return folder / "accepted" / f"{charter.fingerprint}.json"
