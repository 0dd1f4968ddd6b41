"""The `Grid` of one of Flower's own engines, made to look like Bract's.

Those number their nodes at random. So each new node is asked who it is, and signs the answer with a member's key.
"""

import logging
import secrets
import time
from collections.abc import Iterable

from ..crypto.identity import verify
from ..proto import steps
from ..proto.blobs import Payload
from ..proto.charter import Party
from ..proto.errors import BractError, Refused, printable
from ..proto.flower import Grid, Message, node_id, stamp
from ..proto.steps import Step
from ..proto.transcript import Transcript

_POLL_SECONDS = 0.1
_RETRY_SECONDS = 10
"""Until a node that has not shown itself a member is asked again."""
_logger = logging.getLogger(__name__)


class HostedGrid:
    """A message waits until its site has a node."""

    def __init__(self, grid: Grid, transcript: Transcript, *, simulated: bool) -> None:
        """A real site may be mended and come back. The failure of a `simulated` one ends the run."""
        self._grid, self._membership, self._simulated = grid, transcript.membership, simulated
        self._sites: dict[int, tuple[str, Party]] = {}
        """By Flower's node."""
        self._asked: dict[str, tuple[int, bytes]] = {}
        self._ask_again: dict[int, float] = {}
        self._waiting: list[Message] = []
        self._sent: dict[str, Message] = {}

    def get_node_ids(self) -> list[int]:
        return [node_id(name) for name, _ in self._sites.values()]

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        self._waiting += (new := list(messages))
        return [*map(stamp, new)]

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        self._call_roll()
        self._forward()
        time.sleep(_POLL_SECONDS)
        replies = []
        for reply in self._grid.pull_messages(awaited) if (awaited := [*self._asked, *self._sent]) else ():
            if self._simulated and reply.has_error() and reply.error.code != steps.REFUSAL:
                raise BractError(f"A site's process failed: {reply.error.reason}")
            if asked := self._asked.pop(reply.metadata.reply_to_message_id, None):
                self._meet(*asked, reply)
            elif message := self._sent.pop(reply.metadata.reply_to_message_id, None):
                replies.append(Message(reply.error if reply.has_error() else reply.content, reply_to=message))
        return replies

    def _call_roll(self) -> None:
        nodes, charter = set(self._grid.get_node_ids()), self._membership.charter
        self._sites = {node: site for node, site in self._sites.items() if node in nodes and charter.has(*site)}
        for node in nodes - self._sites.keys() - {node for node, _ in self._asked.values()}:
            if time.monotonic() > self._ask_again.get(node, 0):
                challenge = secrets.token_bytes(32)
                self._asked[self._push(node, Step.NAME, 0, [challenge])] = node, challenge

    def _meet(self, node: int, challenge: bytes, reply: Message) -> None:
        charter = self._membership.charter
        try:
            if reply.has_error():
                raise Refused(f"{reply.error.reason}")
            name, signature, *_ = *map(bytes, steps.payloads_of(reply.content)), b"", b""
            if (site := name[:256].decode(errors="replace")) not in charter.members:
                raise Refused(f"{site!r} is not a member")
            verify(charter.members[site], signature, steps.greeting(charter.run, challenge))
        except Refused as refusal:
            if node not in self._ask_again:
                _logger.warning("Flower's node %d takes no part: %s.", node, printable(refusal.cause))
        else:
            self._sites[node] = site, charter.members[site]
        self._ask_again[node] = time.monotonic() + _RETRY_SECONDS

    def _forward(self) -> None:
        nodes = {node_id(name): node for node, (name, _) in self._sites.items()}
        waiting, self._waiting, loaded = self._waiting, [], dict[Payload, bytes]()
        for message in waiting:
            if (node := nodes.get(message.metadata.dst_node_id)) is None:
                self._waiting.append(message)
                continue
            payloads = steps.payloads_of(message.content)
            loaded |= {each: bytes(each) for each in payloads if each not in loaded}  # one copy of a sum for all
            step, round = Step(message.metadata.message_type), steps.round_of(message.content)
            self._sent[self._push(node, step, round, [loaded[each] for each in payloads])] = message

    def _push(self, node: int, step: Step, round: int, payloads: list[bytes]) -> str:
        ttl = 30 * 86_400  # Flower's default would drop a message after 12 hours of training
        message = Message(steps.wrap(round, payloads), node, step.value, ttl=ttl, group_id=str(round))
        for identifier in filter(None, self._grid.push_messages([message])):
            return identifier
        raise BractError(f"Flower did not take the message for step {step.name.lower()}.", "See its log for why.")
