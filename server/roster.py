"""Asking the sites, and bringing back those who were away. It uses Flower's `Grid` interface alone."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from ..ledger.client import LedgerClient
from ..proto import flower, steps
from ..proto.blobs import Payload, digest_of
from ..proto.errors import Refused, listed, printable
from ..proto.flower import Message, Post, node_id
from ..proto.steps import Step
from ..strategies import rules
from .attendance import Attendance
from .payloads import Payloads

Replies = dict[str, list[Payload]]
Request = tuple[str, Step, int, Sequence[Payload]]
"""Whom to ask for which step of which round, with what."""
Conversation = Generator[Request, list[Payload], list[Payload]]
"""The requests that it takes to get one site's reply. It is sent each answer, or thrown each refusal."""

_TICK = 0.5
_PATIENCE_TICKS = 6
"""How long a site may be unconnected before that is worth saying."""
_BACKLOG = 8
"""The most messages that wait for a site that is slow to answer. Past that it catches up by a snapshot."""
_logger = logging.getLogger(__name__)


@dataclass
class _Call:
    """A message that has yet to be answered. Its conversation is over if the step has moved on."""

    to: str
    step: Step
    about: str
    conversation: Conversation | None
    sent: float


class Roster:
    """A step waits without end for the replies that it needs, and one deadline more for the rest.

    A site that misses that deadline is not waited for again until it answers. Once an asynchronous run is under
    way, no step waits for a site that is not connected.
    """

    def __init__(
        self,
        grid: Post,
        ledger: LedgerClient,
        payloads: Payloads,
        attendance: Attendance,
        tick: Callable[[], None],
        *,
        asynchronous: bool,
    ) -> None:
        self._asynchronous = asynchronous
        self._grid, self._ledger, self._payloads, self._tick = grid, ledger, payloads, tick
        self._attendance, self._transcript = attendance, ledger.log.transcript
        self._calls: dict[str, _Call] = {}
        self._asked_to_share: Counter[str] = Counter()
        self._said: object = None
        self.joined: set[str] = set()
        """Those who have the model, and the key if there is one."""
        self.uncounted: set[str] = set()
        """Those who cannot be ready before a census."""
        self.complaints: set[tuple[str, str]] = set()
        """Who could not use whose key."""
        self.bytes_up = self.bytes_down = 0
        self.milliseconds: dict[str, int] = {}
        """How long each site's last reply took."""

    def gather(self, until: Callable[[], object], settled: Callable[[], object] = bool) -> None:
        """Bring every member that can be reached up to date."""
        away = [site for site in self._transcript.charter.members if site not in self.joined]
        self._converse(Step.JOIN, away, self._join, lambda _: until(), True, lambda _: settled())

    def check_on(self, sites: list[str]) -> None:
        """Ask whether they lack anything, and wait for no answer. One that does is no longer `joined`."""
        connected = self.connected()
        for site in self._idle([site for site in sites if site in self.joined and site in connected], {}):
            self._send((site, Step.JOIN, 0, []), site, None)
        self._say([site for site in sites if site not in connected], connected)

    def pause(self, seconds: float) -> None:
        """Take in late replies, and then what is new on the ledger."""
        self._listen(seconds, {}, set())
        self._ledger.sync()

    def ask(
        self,
        step: Step,
        round: int = 0,
        payloads: Sequence[Payload] = (),
        *,
        sites: Iterable[str] | None = None,
        until: Callable[[Replies], object] | None = None,
        settled: Callable[[Replies], object] | None = None,
        wait_for_unconnected: bool = True,
    ) -> Replies:
        """The replies of `sites`, by default all. `until` says if they suffice, by default once they are a quorum.

        `settled` says if no more could change the result. An asynchronous run then goes on, and the rest follow.
        """
        asked = set()

        def conversation(site: str) -> Conversation:
            yield from self._join(site)
            asked.add(site)
            return (yield site, step, round, payloads)

        charter = self._transcript.charter
        wanted = list(charter.members if sites is None else sites)
        settled = settled if self._asynchronous else None
        replies = self._converse(
            step, wanted, conversation, until or partial(rules.enough, charter), wait_for_unconnected, settled
        )
        backlog = Counter(call.to for call in self._calls.values())
        for site in (self.joined & self.connected()).intersection(wanted) - asked if settled else ():
            if step in (Step.VOTE, Step.COSIGN) and backlog[site] < _BACKLOG:
                self._send((site, step, round, payloads), site, None)
        return replies

    def recall(self, step: Step, round: int, signed: dict[str, str]) -> None:
        """Have sites send again the payloads that they signed and the server's disk has lost."""

        def conversation(site: str) -> Conversation:
            payloads = yield site, step, round, []
            if signed[site] not in map(digest_of, payloads):
                raise Refused("what it sent is not what it signed")
            for payload in payloads:
                self._payloads.keep(payload)
            return []

        lost = [site for site, digest in signed.items() if digest not in self._payloads]
        self._converse(step, lost, conversation, lambda replies: len(replies) == len(lost), wait_for_unconnected=True)

    def connected(self) -> set[str]:
        return flower.connected(self._grid, self._transcript.charter.members)

    def why_absent(self, site: str) -> str:
        return self._attendance.why_absent(site)

    def _join(self, site: str) -> Conversation:
        if site in self.joined:
            return []
        needs, membership = (yield site, Step.JOIN, 0, []), self._transcript.membership
        if Step.COUNT.encode() in needs:
            self.uncounted.add(site)
        if Step.KEY.encode() in needs and (keys := membership.keys) and keys.evaluation in self._payloads:
            try:
                yield site, Step.KEY, 0, [self._payloads[keys.sealed[site]], self._payloads[keys.evaluation]]
            except Refused:
                self.complaints.add((site, membership.dealing.dealer))
                raise
        if Step.CATCH_UP.encode() in needs:
            if not (donors := sorted(self.joined & self.connected())):
                raise Refused("it lacks the model, and no site that has it is connected")
            # Each in turn, so that one that hangs or cheats is not asked for ever.
            donor = donors[self._asked_to_share[site] % len(donors)]
            self._asked_to_share[site] += 1
            try:
                yield site, Step.CATCH_UP, 0, (yield donor, Step.SHARE, 0, [site.encode()])
            except Refused as refusal:
                raise Refused(f"it could not catch up from {donor}; {refusal}") from None
        self.joined.add(site)
        self._attendance.refusals.pop(site, None)
        return []

    def _converse(
        self,
        step: Step,
        sites: list[str],
        begin: Callable[[str], Conversation],
        until: Callable[[Replies], object],
        wait_for_unconnected: bool,
        settled: Callable[[Replies], object] | None = None,
    ) -> Replies:
        wait_for_unconnected &= not (self._asynchronous and self._transcript.rounds)
        attendance, deadline = self._attendance, self._transcript.charter.terms.deadline
        attendance.step = step.name.lower()
        replies: Replies = {}
        tries: Counter[str] = Counter()
        waited, ticks = 0.0, 0
        while True:
            # A site that refuses may only lack the model or the key, so it gets a second try, and more if needed.
            for site in self._idle(sites, replies):
                if tries[site] < 2 + ticks // 2 * (not waited):
                    tries[site] += 1
                    self._advance(site, begin(site), None, replies)
            suffice, idle, connected = until(replies), self._idle(sites, replies), self.connected()
            awaited = [site for site in sites if site not in replies]
            if suffice:
                excused = {*idle, *attendance.silent}
                awaited = [
                    site for site in awaited if site not in excused and (wait_for_unconnected or site in connected)
                ]
                if settled and settled(replies):
                    awaited = []
                if not awaited or waited >= deadline:
                    self._give_up(awaited)
                    return replies
            attendance.awaited, attendance.seconds_left = awaited, deadline - waited if suffice else None
            if not suffice and ticks * _TICK > deadline:
                self._say(awaited, connected)
            elif ticks >= _PATIENCE_TICKS:
                self._say([site for site in awaited if site not in connected or site in attendance.refusals], connected)
            # Only time spent listening counts, so a ledger that is away costs no site its place.
            start = time.monotonic()
            expected = set() if self._asynchronous else connected.intersection(awaited) - attendance.silent
            heard = self._listen(min(_TICK, deadline - waited), replies, expected)
            waited = waited + time.monotonic() - start if suffice else 0
            self._ledger.sync()
            if not heard:
                ticks += 1
                self._tick()
                for call in self._calls.values():
                    if call.to != call.about and (call.to not in connected or start - call.sent > deadline):
                        call.conversation = None  # another site will be asked for the snapshot

    def _idle(self, sites: list[str], replies: Replies) -> list[str]:
        """Those who have neither replied nor a message to answer."""
        busy = {call.about for call in self._calls.values() if call.conversation or call.to == call.about}
        return [site for site in sites if site not in replies and site not in busy]

    def _listen(self, seconds: float, replies: Replies, expected: set[str]) -> bool:
        """Wait for an answer, and then for those of the `expected`. A `Grid` can only be polled, and sets the pace."""
        end, heard = time.monotonic() + seconds, False
        while True:
            for message in self._grid.pull_messages(list(self._calls)):
                heard = True
                self._hear(message, replies)
            if time.monotonic() >= end or (heard and expected.isdisjoint(call.about for call in self._calls.values())):
                return heard

    def _hear(self, message: Message, replies: Replies) -> None:
        """Carry its conversation on."""
        call = self._calls.pop(message.metadata.reply_to_message_id)
        self._attendance.silent -= {call.to}
        self.milliseconds[call.to] = round(1000 * (time.monotonic() - call.sent))
        payloads = steps.payloads_of(message.content) if message.has_content() else []
        # A refusal that comes after its step tells little, unless steps often go on without their last replies.
        refuses = message.has_error() and (call.conversation or self._asynchronous)
        if refuses or (call.step is Step.JOIN and payloads):
            self.joined.discard(call.to)
        if call.conversation and message.has_error():
            refusal = Refused(f"it refused: {printable(message.error.reason or ''):.300}")
            self._advance(call.about, call.conversation, refusal, replies)
        elif call.conversation:
            self.bytes_up += sum(map(len, payloads))
            self._advance(call.about, call.conversation, payloads, replies)

    def _advance(
        self, site: str, conversation: Conversation, answer: list[Payload] | Refused | None, replies: Replies
    ) -> None:
        try:
            if answer is None:
                request = next(conversation)
            else:
                request = conversation.throw(answer) if isinstance(answer, Refused) else conversation.send(answer)
        except StopIteration as end:
            replies[site] = end.value
            self._attendance.refusals.pop(site, None)
        except Refused as refusal:
            self._attendance.refusals[site] = refusal.cause
        else:
            self._send(request, site, conversation)

    def _send(self, request: Request, about: str, conversation: Conversation | None) -> None:
        to, step, round, payloads = request
        self.bytes_down += sum(map(len, payloads))
        message = Message(steps.wrap(round, payloads), node_id(to), step.value, group_id=str(round))
        (identifier,) = self._grid.push_messages([message])
        self._calls[identifier] = _Call(to, step, about, conversation, time.monotonic())

    def _give_up(self, awaited: list[str]) -> None:
        late = {call.to for call in self._calls.values() if call.about in awaited}
        if late:
            _logger.info("Going on without %s, who missed the deadline.", listed(sorted(late)))
        else:
            self._take_back()
        self.joined -= late
        self._attendance.silent |= late
        self._attendance.awaited, self._said = [], None
        for call in self._calls.values():
            call.conversation = None

    def _say(self, troubled: list[str], connected: set[str]) -> None:
        if not troubled:
            self._take_back()
        elif self._said != (news := (troubled, connected, self._attendance.seconds_left is None)):
            self._said, status = news, self._attendance.status(connected)
            notes = "".join(f" {site}: {note}." for site in troubled[:8] if (note := status.sites[site].note))
            _logger.log(logging.WARNING if self._transcript.rounds else logging.INFO, "%s%s", status.doing, notes)

    def _take_back(self) -> None:
        """Else the last word on a healthy run could be that it waits."""
        if self._said and not self._asynchronous:
            self._said = None
            _logger.info("That wait is over, and step %s goes on.", self._attendance.step)
