"""What the server sees to between rounds: the charter, the members, the key, the census and any offers."""

import logging
import time
from typing import Any

from ..crypto.cipher import Calculator
from ..crypto.ckks import CkksCalculator
from ..crypto.plain import PlainCalculator
from ..proto.blobs import digest_of
from ..proto.records import Dealing, Ready
from ..proto.steps import Step
from ..strategies import rules
from .attendance import OFFER
from .census import take_census
from .clerk import Clerk
from .desk import Desk
from .roster import Roster
from .usher import Usher

_CALL_SECONDS = 2
"""How often the server looks whether a site that offers nothing lacks the model."""
_logger = logging.getLogger(__name__)


class Convener:
    def __init__(self, desk: Desk, roster: Roster) -> None:
        self._desk, self._ledger, self._payloads, self._roster = desk, desk.ledger, desk.payloads, roster
        self._transcript = desk.ledger.log.transcript
        self._membership = self._transcript.membership
        self._calculators: dict[str, Calculator[Any]] = {}
        self._heeded: set[tuple[str, str]] = set()
        self.clerk = Clerk(desk.ledger, desk.latest, lambda: desk.referee.status)

    def convene(self) -> None:
        """Return when a round can open: amendments are in force, and the members who can be reached have the key."""
        membership, roster = self._membership, self._roster

        def has_quorum() -> bool:
            can_start = self._can_begin() or rules.enough(membership.charter, roster.uncounted)
            return can_start and rules.enough(membership.charter, roster.joined)

        while True:
            self.clerk.propose()
            if not membership.approved:
                roster.gather(lambda: membership.approved or self._complaints or has_quorum())
            if self.clerk.enact():
                roster.joined.clear()
            elif membership.charter.terms.encryption == "ckks" and not self._has_key():
                self._deal()
                roster.joined.clear()
            else:
                break
        if not self._can_begin():
            take_census(self._ledger, roster, self._payloads, self.calculator())

    def await_offers(self) -> bool:
        """Return when an asynchronous round is due; or with False, if the members or the key need seeing to first."""
        roster, attendance = self._roster, self._desk.attendance
        usher = Usher(self._desk.referee, called := time.monotonic())

        def is_due() -> bool:
            return usher.is_due(roster.connected(), time.monotonic())

        while not is_due():
            if self._membership.approved or self._complaints:
                return False
            attendance.step, attendance.awaited, attendance.seconds_left = OFFER, usher.awaited, None
            if time.monotonic() > called + _CALL_SECONDS:
                self.clerk.propose()
                roster.check_on(usher.awaited)
                if roster.connected() - roster.joined:
                    roster.gather(lambda: True, is_due)
                called = time.monotonic()
            roster.pause(min(0.25, max(0.02, (time.monotonic() - usher.began) / 30)))
        attendance.awaited = []
        return True

    def calculator(self) -> Calculator[Any]:
        if not (keys := self._membership.keys):
            return PlainCalculator(self._payloads.gather)
        if keys.evaluation not in self._calculators:
            self._roster.recall(Step.DEAL, 0, {self._membership.dealing.dealer: keys.evaluation})
            calculator = CkksCalculator(self._payloads[keys.evaluation], self._payloads.gather)
            self._calculators = {keys.evaluation: calculator}
        return self._calculators[keys.evaluation]

    @property
    def _complaints(self) -> set[tuple[str, str]]:
        """Those that no new dealing has answered yet."""
        return self._roster.complaints - self._heeded

    def _can_begin(self) -> bool:
        return bool(self._transcript.rounds) or rules.enough(self._membership.charter, self._transcript.run.all(Ready))

    def _has_key(self) -> bool:
        keys = self._membership.keys
        return bool(keys and keys.evaluation in self._payloads and not self._complaints)

    def _deal(self) -> None:
        """A dealer that is away, or whose key a member cannot use, gives way to the next."""
        membership, roster = self._membership, self._roster
        for site, dealer in self._complaints:
            _logger.warning("%s cannot use the key that %s dealt.", site, dealer)
        self._heeded |= roster.complaints
        if membership.keys or membership.dealing.dealer not in roster.joined:
            self._appoint()
        dealer = membership.dealing.dealer
        dealt = roster.ask(Step.DEAL, sites=[dealer], until=lambda _: True).get(dealer, [])
        keys = membership.keys
        if keys and [*keys.sealed.values(), keys.evaluation] == [*map(digest_of, dealt)]:
            for payload in dealt:  # the evaluation keys come last, so they mark a whole set
                self._payloads.keep(payload)
        else:
            _logger.warning("%s has not dealt a key.", dealer)
            self._appoint()
            time.sleep(1)

    def _appoint(self) -> None:
        charter, last = self._membership.charter, self._membership.dealing
        names = list(charter.members)
        place = names.index(last.dealer) + 1
        turns = [site for site in names[place:] + names[:place] if site not in self._desk.attendance.silent]
        dealer = charter.terms.anchor or [*turns, last.dealer][0]
        self._ledger.decide(lambda: Dealing(number=last.number + 1, dealer=dealer))
