"""Putting the charter and its amendments on the ledger, for a run's server and a market's."""

import logging
import time
from collections.abc import Callable

from ..ledger.client import LedgerClient
from ..proto.charter import Charter
from ..proto.errors import BractError, Refused
from ..proto.records import Amendment, Founding, Proposal

_logger = logging.getLogger(__name__)


class Clerk:
    def __init__(
        self, ledger: LedgerClient, latest: Callable[[], Charter], is_over: Callable[[], object] = bool
    ) -> None:
        """`latest` gives the charter as the operator wants it now."""
        self._ledger, self._latest, self._is_over = ledger, latest, is_over
        self._transcript, self._membership = ledger.transcript, ledger.transcript.membership
        self._unproposed = ""

    def found(self) -> None:
        self._ledger.sync()
        if not self._transcript.run.get(Founding):
            if (charter := self._membership.given).revision:
                raise BractError(
                    "The charter is an amended one, but the ledger is empty.", "Run `bract ledger --restore`."
                )
            self._ledger.decide(lambda: Founding(charter=charter.text, milliseconds=time.time_ns() // 10**6))

    def propose(self) -> None:
        """Put the operator's latest charter to the members, if it is new."""
        standing = self._membership.proposal or self._membership.charter
        try:
            latest = self._latest()
            if latest.run != standing.run or latest.revision > standing.revision:
                latest.check_amends(standing)
                if not self._is_over():
                    self._ledger.decide(lambda: Proposal(charter=latest.text))
                    _logger.info("%s", self._membership.pending)
        except Refused as refusal:
            if self._unproposed != (reason := refusal.cause):
                self._unproposed = reason
                _logger.warning("The charter's file is not proposed: %s. Run `bract admit` again.", reason.rstrip("."))

    def enact(self) -> bool:
        """Put the proposal in force, if the members have approved it."""
        if not ((proposal := self._membership.proposal) and self._membership.approved):
            return False
        changes = proposal.changes_from(self._membership.charter)
        self._ledger.decide(lambda: Amendment(charter=proposal.fingerprint))
        _logger.info("The amendment is in force. It %s.", changes)
        return True
