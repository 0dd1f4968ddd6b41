"""The ledger as the server and the sites use it. They believe nothing that they have not verified."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

import grpc

from ..crypto import tls
from ..crypto.identity import Identity
from ..proto.bract_pb2 import AppendRequest
from ..proto.bract_pb2_grpc import LedgerStub
from ..proto.errors import Refused
from ..proto.records import Record
from .blocks import cosign
from .entries import sign_entry
from .log import Log, blame
from .store import Store

Request = TypeVar("Request")
Reply = TypeVar("Reply")
_PASSING = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED)
_logger = logging.getLogger(__name__)


class LedgerClient:
    def __init__(self, identity: Identity, log: Log, copy: Store | None = None) -> None:
        self.log = log
        self._identity, self._copy = identity, copy
        self._stub = LedgerStub(tls.dial(identity, log.charter.ledger))
        if copy:
            log.extend(copy.read())

    def sync(self) -> None:
        """Verify what is new, and put it in the copy."""
        while True:
            position = self.log.position
            with blame("its end"):
                page = self._call(self._stub.Read, position)
            self.log.extend(page)
            if self._copy and page.ByteSize():
                self._copy.add(page, position)
            if not page.more:
                return

    def append(self, record: Record, *, expected_size: int | None = None) -> bool:
        """Sign and append. False if the log did not have the expected size."""
        request = AppendRequest(entry=sign_entry(self._identity, self.log.charter, record), expected_size=expected_size)
        return not self._call(self._stub.Append, request).stale

    def decide(self, decision: Callable[[], Record]) -> None:
        """Append a record that rests on every entry before it; if another slips in first, decide again."""
        self.sync()
        while not self.append(decision(), expected_size=len(self.log.tree)):
            self.sync()
        self.sync()

    def cosign(self) -> None:
        """Witness every verified block that this site has not yet."""
        for checkpoint, signed in zip(self.log.checkpoints, self.log.cosignatures, strict=True):
            if self._identity.name not in signed:
                self._call(self._stub.Cosign, cosign(self._identity, checkpoint))

    def _call(self, method: "grpc.UnaryUnaryMultiCallable[Request, Reply]", request: Request) -> Reply:
        """Every call is safe to repeat, so wait out a ledger that is not there."""
        while True:
            try:
                return method(request, timeout=30, wait_for_ready=True)
            except grpc.RpcError as error:
                if error.code() not in _PASSING:
                    raise Refused(f"the ledger answered: {error.details()!r}") from None
                _logger.warning("Waiting for the ledger at %s.", self.log.charter.ledger.address)
                time.sleep(0.2)
