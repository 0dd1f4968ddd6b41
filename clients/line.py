"""A site's process on Bract's own `Grid`: it dials the server, and stays warm."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, nullcontext, suppress
from itertools import chain
from queue import Empty, Full, Queue, SimpleQueue

import grpc

from ..crypto.link import Link
from ..proto import steps
from ..proto.blobs import joined
from ..proto.bract_pb2 import Frame
from ..proto.bract_pb2_grpc import GridStub
from ..proto.config import SERVER
from ..proto.errors import BractError, Refused
from ..proto.flower import Error, Message, enter
from ..proto.frames import array_frames, from_frames, to_frames
from ..proto.steps import Step
from .app import client_app
from .site import Site

_Outbox = SimpleQueue[Iterable[Frame] | None]
_IDLE_SECONDS = 1
"""How often a site with nothing to do looks at the ledger."""
_logger = logging.getLogger(__name__)


class _Line:
    """The stream to the server. A thread of its own dials it again after every break, even while the site trains."""

    def __init__(self, site: Site) -> None:
        self._link: Link[GridStub] = Link(site.identity, site.membership, SERVER, GridStub)
        self._limit = site.message_limit
        self._inbox: Queue[tuple[Message, _Outbox] | BractError | None] = Queue(maxsize=1)
        self._outbox: _Outbox = SimpleQueue()
        self._ahead: list[bytes] = []
        site.wake, site.participant.upload = self._wake, self._send_ahead
        self._closed = threading.Event()
        self._hang_up: Callable[[], object] = lambda: None
        self._thread = threading.Thread(target=self._keep_dialling, daemon=True)
        self._thread.start()

    def answer(self, reply_to: Callable[[Message], Message]) -> bool:
        """Answer the next message, if one comes soon."""
        try:
            item = self._inbox.get(timeout=_IDLE_SECONDS)
        except Empty:
            return False
        if isinstance(item, BractError):
            raise item
        if item:
            self._outbox, self._ahead = item[1], []
            self._outbox.put(to_frames(reply_to(item[0]), self._ahead))
            self._ahead = []
        return bool(item)

    def close(self) -> None:
        self._closed.set()
        self._hang_up()
        self._thread.join(5)

    def _send_ahead(self, pieces: Iterable[bytes]) -> bytes:
        def sent() -> Iterator[bytes]:
            for frame in array_frames(pieces):
                self._outbox.put([frame])
                yield frame.data

        self._ahead.append(joined(sent()))
        return self._ahead[-1]

    def _wake(self) -> None:
        with suppress(Full):  # a site looks before it answers
            self._inbox.put_nowait(None)

    def _keep_dialling(self) -> None:
        try:
            while not self._closed.is_set():
                self._attend()
        except BractError as error:
            self._post(error)

    def _attend(self) -> None:
        replies: _Outbox = SimpleQueue()
        stream = self._link.stub.Attend(chain.from_iterable(iter(replies.get, None)))
        self._hang_up = stream.cancel
        try:
            for message in () if self._closed.is_set() else from_frames(stream, self._limit):
                self._link.succeeded()
                self._post((message, replies))
                del message  # it can be gigabytes, and the next may be hours away
        except grpc.RpcError as error:
            if not self._closed.is_set():
                self._link.failed(error)
        except Refused as refusal:
            _logger.warning("Refused what the server sent: %s.", refusal)
            time.sleep(1)
        finally:
            replies.put(None)
            stream.cancel()

    def _post(self, item: tuple[Message, _Outbox] | BractError) -> None:
        while not self._closed.is_set():
            with suppress(Full):
                return self._inbox.put(item, timeout=0.2)
        return None


def attend(site: Site) -> None:
    """Dial the server and answer it until the run has ended. The model is then in the site's folder."""
    app, context = client_app(lambda _: nullcontext(site)), enter(site.membership.charter, site.identity.name)

    def reply_to(message: Message) -> Message:
        if message.has_content() and message.metadata.message_type in list(Step):
            return app(message, context)
        return Message(Error(steps.REFUSAL, "this site knows no such step"), reply_to=message)

    with closing(site), closing(_Line(site)) as line:
        _logger.info("Site %s is ready.", site.identity.name)
        site.look()
        while not site.has_left:
            if not line.answer(reply_to):
                site.look()
