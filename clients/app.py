"""A site as a Flower `ClientApp`, and a process that runs it against Bract's own `Grid`."""

import time
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from queue import SimpleQueue

import grpc

from ..crypto import tls
from ..proto import steps
from ..proto.bract_pb2_grpc import GridStub
from ..proto.errors import Refused
from ..proto.flower import ClientApp, Context, Error, Message, enter, from_frames, to_frames
from ..proto.steps import Step
from .site import Site


def client_app(site: Site) -> ClientApp:
    def handler(step: Step) -> Callable[[Message, Context], Message]:
        def handle(message: Message, context: Context) -> Message:
            round, payload = steps.round_of(message.content), b"".join(steps.payloads_of(message.content))
            try:
                return Message(steps.wrap(round, site.respond(step, round, payload)), reply_to=message)
            except Refused as refusal:
                return Message(Error(0, str(refusal)), reply_to=message)

        return handle

    app = ClientApp()
    for step in Step:
        category, action = step.split(".")
        getattr(app, category)(action)(handler(step))
    return app


def attend(site: Site) -> None:
    """Dial the server and answer it, again after every break, until the run has ended."""
    app, context = client_app(site), enter(site.charter, site.identity.name)
    stub = GridStub(tls.dial(site.identity, site.charter.server))
    while not site.has_left():
        replies: SimpleQueue[Message | None] = SimpleQueue()
        stream = stub.Attend(chain.from_iterable(map(to_frames, iter(replies.get, None))))
        with suppress(grpc.RpcError, Refused):
            for message in from_frames(stream):
                if message.has_content() and message.metadata.message_type in list(Step):
                    replies.put(app(message, context))
                else:
                    replies.put(Message(Error(0, "this site knows no such step"), reply_to=message))
        replies.put(None)
        stream.cancel()
        time.sleep(0.1)
