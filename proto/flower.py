"""Bract's one door to Flower. It turns telemetry off first, and holds every private name that Bract uses."""

import os

os.environ["FLWR_TELEMETRY_ENABLED"] = "0"

import logging
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Protocol
from uuid import uuid4

from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Error, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.message_pb2 import Message as WireMessage
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg as FlowerFedAvg
from flwr.serverapp.strategy import FedTrimmedAvg
from flwr.serverapp.strategy import Strategy as FlowerStrategy
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

from .blobs import Payload
from .charter import Charter, sha256
from .errors import Refused

__all__ = [
    "Array", "ArrayRecord", "ClientApp", "ConfigRecord", "Context", "Error", "FedTrimmedAvg", "FlowerFedAvg",
    "FlowerStrategy", "Grid", "Message", "MetricRecord", "RecordDict", "Run", "ServerApp",
]  # fmt: skip


class Post(Protocol):
    """What a round needs of a `Grid`."""

    def get_node_ids(self) -> Iterable[int]: ...

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]: ...

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]: ...


@cache
def node_id(name: str) -> int:
    return int(sha256(name.encode())[:15], 16)


def connected(grid: Post, names: Iterable[str]) -> set[str]:
    nodes = set(grid.get_node_ids())
    return {name for name in names if node_id(name) in nodes}


def enter(charter: Charter, name: str) -> Context:
    """Make this process the party `name`, as Flower's runtime would before it calls an app."""
    TaskIdentity.run_id = TaskIdentity.task_id = run_id = node_id(charter.run)
    TaskIdentity.node_id = node_id(name)
    return Context(run_id=run_id, node_id=node_id(name), node_config={}, state=RecordDict(), run_config={})


def simulate(server: ServerApp, client: ClientApp, *, nodes: int, resources: dict[str, float]) -> None:
    """Run the two on Flower's simulation engine, in a Ray that has been started."""
    from flwr.simulation import run_simulation

    logging.getLogger("flwr").disabled = True  # it would print a traceback for each error that Bract explains
    run_simulation(server, client, nodes, backend_config={"client_resources": {**resources}})


def reply(message: Message, content: RecordDict) -> Message:
    """The reply that a node would give to a message that no `Grid` has carried."""
    stamp(message)
    return Message(content, reply_to=message)


def stamp(message: Message) -> str:
    """Give a message the id that its reply will quote."""
    message.metadata.__dict__["_message_id"] = identifier = uuid4().hex
    return identifier


def take_apart(message: Message) -> tuple[bytes, list[Payload]]:
    """A message as Flower writes it but with empty arrays, and the arrays' data. Protobuf stops at 2 GiB."""
    if not (arrays := _arrays(message)):
        return message_to_proto(message).SerializeToString(), []
    hollow = RecordDict(dict(message.content))
    for name, record in message.content.array_records.items():
        hollow[name] = ArrayRecord({key: Array(a.dtype, a.shape, a.stype, b"") for key, a in record.items()})
    head = message_to_proto(Message(content=hollow, metadata=message.metadata))  # type: ignore[call-overload]
    return head.SerializeToString(), [array.data for array in arrays]


def put_together(head: bytes, data: list[Payload]) -> Message:
    try:
        message = message_from_proto(WireMessage.FromString(head))
        _fill(_arrays(message), data)
    except Exception as error:  # Flower raises many kinds at malformed records
        raise Refused(f"a message is not Flower's ({type(error).__name__})") from None
    return message


def carrying(payloads: Sequence[Payload]) -> ArrayRecord:
    """Only Bract's own `Grid` can carry a payload that is not bytes."""
    # Each is a single element, because a shape holds only 31 bits.
    record = ArrayRecord({str(index): Array("bytes", (1,), "bract.bytes", b"") for index in range(len(payloads))})
    _fill([*record.values()], payloads)
    return record


def _fill(arrays: list[Array], payloads: Sequence[Payload]) -> None:
    for array, payload in zip(arrays, payloads, strict=True):
        array.data = payload  # type: ignore[assignment]


def _arrays(message: Message) -> list[Array]:
    records = message.content.values() if message.has_content() else []
    return [array for record in records if isinstance(record, ArrayRecord) for array in record.values()]
