"""Bract's one door to Flower. It turns telemetry off first, and holds every private name that Bract uses."""

import os

os.environ["FLWR_TELEMETRY_ENABLED"] = "0"

from collections.abc import Iterable, Iterator
from uuid import uuid4

from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.message_pb2 import Message as WireMessage
from flwr.serverapp import Grid, ServerApp
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

from .bract_pb2 import Frame
from .charter import Charter, sha256
from .errors import Refused

__all__ = [
    "Array", "ArrayRecord", "ClientApp", "ConfigRecord", "Context", "Error", "Grid", "Message", "RecordDict",
    "Run", "ServerApp",
]  # fmt: skip

FRAME_BYTES = 2**20
MAX_MESSAGE_BYTES = 2**31 - 1
"""Protobuf's own limit."""


def node_id(name: str) -> int:
    return int(sha256(name.encode())[:15], 16)


def enter(charter: Charter, name: str) -> Context:
    """Make this process the party `name`, as Flower's runtime would before it calls an app."""
    TaskIdentity.run_id = TaskIdentity.task_id = run_id = node_id(charter.fingerprint)
    TaskIdentity.node_id = node_id(name)
    return Context(run_id=run_id, node_id=node_id(name), node_config={}, state=RecordDict(), run_config={})


def stamp(message: Message) -> str:
    """Give a message the id that its reply will quote."""
    message.metadata.__dict__["_message_id"] = identifier = uuid4().hex
    return identifier


def to_frames(message: Message) -> Iterator[Frame]:
    data = message_to_proto(message).SerializeToString()
    for start in range(0, len(data), FRAME_BYTES):
        yield Frame(size=len(data) if start == 0 else 0, data=data[start : start + FRAME_BYTES])


def from_frames(frames: Iterable[Frame]) -> Iterator[Message]:
    """The messages in a stream. Raises `Refused` at one that is too large or is not Flower's."""
    pieces: list[bytes] = []
    missing = 0
    for frame in frames:
        if not pieces:
            missing = frame.size
        pieces.append(frame.data)
        if not 0 < len(pieces[-1]) <= missing <= MAX_MESSAGE_BYTES:
            raise Refused(f"a message is not of the size it declares, or is over {MAX_MESSAGE_BYTES} bytes")
        missing -= len(pieces[-1])
        if not missing:
            data, pieces = b"".join(pieces), []
            try:
                message = message_from_proto(WireMessage.FromString(data))
            except Exception as error:  # Flower raises many kinds at malformed records
                raise Refused(f"a message is not Flower's ({type(error).__name__})") from None
            yield message
