"""Bract's own Flower `Grid`: one gRPC stream a site, which the site dials and keeps open."""

import statistics
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import grpc

from ..crypto import tls
from ..crypto.listener import callers
from ..proto import flower, steps
from ..proto.blobs import Gather
from ..proto.bract_pb2 import Frame, StatusReply, StatusRequest
from ..proto.bract_pb2_grpc import GridServicer
from ..proto.config import SERVER
from ..proto.errors import BractError, Refused
from ..proto.flower import Error, Grid, Message, RecordDict, Run, node_id, stamp
from ..proto.frames import from_frames, to_frames
from ..proto.records import Opening, Ready
from ..proto.status import Status as RunStatus
from ..proto.transcript import Transcript

_MOMENT = 0.01


class StreamGrid(Grid, GridServicer):
    """A message waits until it is answered, so a site that reconnects gets it again."""

    def __init__(
        self, transcript: Transcript, run_id: int, status: Callable[[set[str]], RunStatus], gather: Gather
    ) -> None:
        self._run = Run.create_empty(run_id)
        self._transcript, self._status, self._gather = transcript, status, gather
        self._caller = callers(SERVER, lambda: transcript.membership)
        lock = threading.RLock()
        self._changed = threading.Condition(lock)
        self._called: defaultdict[int, threading.Condition] = defaultdict(lambda: threading.Condition(lock))
        """One a site, or each message would wake the threads of all."""
        self._waiting: defaultdict[int, dict[str, Message]] = defaultdict(dict)
        self._streams: dict[int, grpc.ServicerContext] = {}
        self._replies: dict[str, Message] = {}
        self._failure: BractError | None = None
        """Why a reply could not be put on disk."""

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> list[int]:
        with self._changed:
            return [node for node, stream in self._streams.items() if stream.is_active()]

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        stamped = {stamp(message): message for message in messages}
        with self._changed:
            for identifier, message in stamped.items():
                self._waiting[message.metadata.dst_node_id][identifier] = message
                self._called[message.metadata.dst_node_id].notify_all()
        return list(stamped)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        """It waits a moment for the first, so that a caller who polls hears of it at once."""
        with self._changed:
            self._changed.wait_for(lambda: self._replies, _MOMENT)
            if self._failure:
                raise self._failure
            return [self._replies.pop(identifier) for identifier in message_ids if identifier in self._replies]

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        identifiers = self.push_messages(messages)
        with self._changed:
            self._changed.wait_for(lambda: all(identifier in self._replies for identifier in identifiers), timeout)
            for waiting in self._waiting.values():
                for identifier in waiting.keys() & identifiers:
                    del waiting[identifier]
            return self.pull_messages(identifiers)

    def Attend(self, frames: Iterator[Frame], context: grpc.ServicerContext) -> Iterator[Frame]:
        if (site := self._caller(context)) not in self._transcript.charter.members:
            context.abort(tls.NEVER, "only a member can attend.")
        node = node_id(site)
        with self._changed:
            earlier, self._streams[node] = self._streams.get(node), context
        if earlier:
            earlier.cancel()
        context.add_callback(lambda: self._wake(node))
        replies = from_frames(frames, self._limit, self._gather)
        while message := self._next(node, context):
            self._caller(context)  # an amendment may have replaced this site's keys
            yield from to_frames(message)
            try:
                if (reply := next(replies, None)) is None:
                    return
                # The stream says who replies; what the reply itself says is only a claim.
                if (reply.metadata.src_node_id, reply.metadata.reply_to_message_id) != (
                    node,
                    message.metadata.message_id,
                ):
                    raise Refused("the reply is to another message, or in another's name")
            except Refused as refusal:
                self._deliver(message, Message(Error(steps.REFUSAL, str(refusal)), reply_to=message))
                return
            except BractError as failure:
                self._failure = failure
                return
            self._deliver(message, reply)
            del message, reply  # they can be gigabytes, and the next may be hours away

    def Status(self, request: StatusRequest, context: grpc.ServicerContext) -> StatusReply:
        self._caller(context)
        status = self._status(flower.connected(self, self._transcript.charter.members))
        return StatusReply(status=status.model_dump_json())

    def _limit(self) -> int:
        transcript, ready = self._transcript, list(self._transcript.run.all(Ready).values())
        return steps.message_limit(
            members=len(transcript.charter.members),
            parameters=transcript.rounds[0][Opening].parameters if transcript.rounds else 0,
            model_bytes=statistics.median_high(each.model_bytes for each in ready) if ready else 0,
        )

    def _next(self, node: int, context: grpc.ServicerContext) -> Message | None:
        with self._changed:
            self._called[node].wait_for(lambda: self._waiting[node] or not context.is_active())
            return next(iter(self._waiting[node].values())) if context.is_active() else None

    def _deliver(self, message: Message, reply: Message) -> None:
        with self._changed:
            if self._waiting[message.metadata.dst_node_id].pop(message.metadata.message_id, None):
                self._replies[message.metadata.message_id] = reply
                self._changed.notify_all()

    def _wake(self, node: int) -> None:
        with self._changed:
            self._called[node].notify_all()
