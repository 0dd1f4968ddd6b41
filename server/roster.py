"""Which sites are there, and asking them. It uses Flower's `Grid` interface alone."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence

from ..ledger.client import LedgerClient
from ..proto import steps
from ..proto.flower import Grid, Message, node_id
from ..proto.records import Keys, Outcome, Weighing
from ..proto.steps import Step
from .payloads import Payloads

Replies = dict[str, list[bytes]]
_logger = logging.getLogger(__name__)


class Roster:
    """A site that misses a deadline or refuses a step is absent. No step waits for it until it calls back."""

    def __init__(self, grid: Grid, ledger: LedgerClient, payloads: Payloads) -> None:
        self._grid, self._ledger, self._payloads = grid, ledger, payloads
        self._charter, self._transcript = ledger.log.charter, ledger.log.transcript
        self._names = {node_id(site): site for site in self._charter.members}
        self._invitations: dict[str, str] = {}
        self.absent: dict[str, str] = {}
        """Why each absent site is."""
        self.bytes_up = self.bytes_down = 0

    def assemble(self) -> None:
        """Wait one deadline for all the members, and bring those who come up to date."""
        self._catch_up(self._exchange({site: self._invitation(site) for site in self._charter.members}))

    def ask(
        self,
        step: Step,
        round: int = 0,
        payloads: Sequence[bytes] = (),
        *,
        sites: Iterable[str] | None = None,
        until: Callable[[Replies], object] = lambda replies: True,
    ) -> Replies:
        """Ask the sites that are present, and then those that return, until the replies and the ledger suffice."""
        wanted = list(self._charter.members if sites is None else sites)
        replies: Replies = {}
        said = None
        while True:
            self._readmit()
            asked = [site for site in wanted if site not in self.absent and site not in replies]
            replies |= self._exchange({site: self._message(site, step, round, payloads) for site in asked})
            self._ledger.sync()
            if until(replies):
                return replies
            if said != self.absent:
                said = dict(self.absent)
                away = "; ".join(f"{site} ({why})" for site, why in said.items())
                _logger.warning("Round %d waits for more sites at step %s. Absent: %s.", round, step.name.lower(), away)
            time.sleep(0.2)

    def note_behind(self, replies: Replies) -> None:
        for site, reply in replies.items():
            if steps.numbers_in(reply):
                self.absent[site] = "it missed a sum"

    def _readmit(self) -> None:
        for site in self.absent.keys() - self._invitations.keys():
            (self._invitations[site],) = self._grid.push_messages([self._invitation(site)])
        for message in self._grid.pull_messages(self._invitations.values()):
            site = self._names[message.metadata.src_node_id]
            del self._invitations[site], self.absent[site]
            self._catch_up(self._read([message]))

    def _catch_up(self, replies: Replies) -> None:
        """Send each site the accepted sums that it says it lacks."""
        for site, reply in replies.items():
            lacking = set(steps.numbers_in(reply))
            for round in self._transcript.closed:
                if round.number in lacking and round[Outcome].verdict == "accepted" and site not in self.absent:
                    if (digest := round[Weighing].sum) in self._payloads:
                        self._exchange({site: self._message(site, Step.VOTE, round.number, [self._payloads[digest]])})
                    else:
                        self.absent[site] = "it has lost the model"

    def _invitation(self, site: str) -> Message:
        keys = self._transcript.run.get(Keys)
        sealed = keys.sealed.get(site) if keys else None
        return self._message(site, Step.JOIN, 0, [self._payloads[sealed]] if sealed in self._payloads else [])

    def _message(self, site: str, step: Step, round: int, payloads: Sequence[bytes]) -> Message:
        self.bytes_down += sum(map(len, payloads))
        return Message(steps.wrap(round, payloads), node_id(site), step.value, group_id=str(round))

    def _exchange(self, messages: dict[str, Message]) -> Replies:
        replies = self._read(self._grid.send_and_receive(messages.values(), timeout=self._charter.terms.deadline))
        for site in messages.keys() - replies.keys():
            self.absent.setdefault(site, f"it sent nothing before the deadline of {self._charter.terms.deadline:g} s")
        return replies

    def _read(self, messages: Iterable[Message]) -> Replies:
        replies: Replies = {}
        for message in messages:
            site = self._names[message.metadata.src_node_id]
            if message.has_error():
                self.absent[site] = f"it refused: {message.error.reason!a:.300}"
            else:
                replies[site] = steps.payloads_of(message.content)
                self.bytes_up += sum(map(len, replies[site]))
        return replies
