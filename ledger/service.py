"""The ledger as a gRPC service."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import grpc

from ..crypto import tls
from ..crypto.identity import Identity
from ..crypto.listener import Listener, callers
from ..proto.bract_pb2 import AppendReply, AppendRequest, Block, Cosignature, Page, ReadRequest, RestoreRequest
from ..proto.bract_pb2_grpc import LedgerServicer, add_LedgerServicer_to_server
from ..proto.charter import Charter
from ..proto.config import LEDGER
from ..proto.errors import BractError, Refused, listed
from .entries import open_entry
from .log import BrokenLedger, Log, is_ahead
from .store import Store

_ROLL_CALL = 2
"""Seconds. A party that is up calls within one."""
_logger = logging.getLogger(__name__)


class Ledger(LedgerServicer):
    """A ledger that starts cannot know whether its file is the latest, and a new entry on an old file would fork.

    So it takes none until every party has shown that it has no more, or a moment has passed. Once the file
    is known to be old, that moment becomes a deadline.
    """

    def __init__(
        self, identity: Identity, latest: Callable[[], Charter], store: Store, *, restored: bool = False
    ) -> None:
        self._identity, self._latest, self._charter, self._store = identity, latest, latest(), store
        self.log = self._load()
        self._caller = callers(LEDGER, lambda: self.log.transcript.membership)
        self._lock = threading.Lock()
        self._heard = {LEDGER}
        self._hold_until = time.monotonic()
        if self.log.tree and not self.log.ended:
            self._hold_until += self._charter.terms.deadline if restored else _ROLL_CALL
        self._written = False
        self.failure: BractError | None = None
        """Set once the disk has failed. Memory is then ahead of it, so the service must restart."""
        self.failed = threading.Event()

    def listen(self, address: str) -> Listener:
        return Listener(
            self._identity,
            lambda: self.log.transcript.membership,
            address,
            lambda to: add_LedgerServicer_to_server(self, to),
        )

    def follow(self) -> None:
        """Until the run is founded, the hub can draw up another charter."""
        with self._lock, suppress(BractError):
            if not self.log.tree and (charter := self._latest()).fingerprint != self._charter.fingerprint:
                self._charter, self.log = charter, Log(charter)

    def Append(self, request: AppendRequest, context: grpc.ServicerContext) -> AppendReply:
        with self._serving(context) as caller:
            self._hold(context)
            if request.entry in self.log:
                return AppendReply()
            entry = open_entry(request.entry, self.log.charter)
            if entry.author != caller:
                raise Refused(f"{caller} cannot append for {entry.author}")
            if not self.log.leads_to(entry):
                return AppendReply(stale=True)
            position = self.log.position
            self.log.add_entry(request.entry, entry)
            self._write(Page(entries=[request.entry]), position)
            return AppendReply()

    def Cosign(self, request: Cosignature, context: grpc.ServicerContext) -> AppendReply:
        with self._serving(context):
            self._hold(context)
            signed = self.log.cosignatures[request.block - 1 : request.block]
            if not (signed and request.site in signed[0]):
                position = self.log.position
                self.log.add_cosignature(request)
                self._write(Page(cosignatures=[request]), position)
            return AppendReply()

    def Read(self, request: ReadRequest, context: grpc.ServicerContext) -> Page:
        with self._serving(context) as caller:
            if is_ahead(request, self.log.position):
                return Page(behind=self.log.position)
            self._heard.add(caller)
            self._hold(context)
            if len(self.log.closings) > len(self.log.checkpoints):  # it was restored up to just short of a block
                self._write(Page(), self.log.position)
            return self._store.read(request, paged=True)

    def Restore(self, request: RestoreRequest, context: grpc.ServicerContext) -> AppendReply:
        with self._serving(context) as caller:
            if self._written:
                raise Refused("it has already taken other entries in their place")
            if request.position != (position := self.log.position):
                return AppendReply(stale=True)
            try:
                self.log.extend(request.page)
            except BrokenLedger as error:
                self.log = self._load()
                raise Refused(error.cause) from None
            self._store.add(request.page, position)
            self._hold_until = time.monotonic() + self._charter.terms.deadline
            _logger.warning("The ledger was behind. It took %d entries from %s.", len(request.page.entries), caller)
            return AppendReply()

    def _load(self) -> Log:
        log = Log(self._charter)
        log.resume(self._store.read(), f"{self._store.path} is of")
        return log

    def _hold(self, context: grpc.ServicerContext) -> None:
        if self._written or self.log.ended or time.monotonic() >= self._hold_until:
            return
        if unheard := [name for name in self.log.charter.parties if name not in self._heard]:
            context.abort(tls.NOT_YET, f"it has just started, and waits to compare copies with {listed(unheard)}.")

    def _write(self, page: Page, position: ReadRequest) -> None:
        """Store what the log has just taken in, with any block that is due."""
        while len(self.log.closings) > len(self.log.checkpoints):
            checkpoint, leaves = self.log.next_block(time.time_ns() // 10**6)
            signature = self._identity.sign(checkpoint.text.encode())
            page.blocks.append(Block(text=checkpoint.text, signature=signature, leaves=leaves))
            self.log.add_block(page.blocks[-1])
        self._written = True
        self._store.add(page, position)

    @contextmanager
    def _serving(self, context: grpc.ServicerContext) -> Iterator[str]:
        self.follow()
        with self._lock:
            caller = self._caller(context)
            try:
                if self.failure:
                    raise self.failure
                yield caller
            except Refused as refusal:
                _logger.warning("Refused %s: %s.", caller, refusal)
                context.abort(grpc.StatusCode.FAILED_PRECONDITION, refusal.cause[:600])
            except BractError as error:
                self.failure = error
                self.failed.set()
                context.abort(tls.NOT_YET, "it cannot use its disk.")


def serve_ledger(folder: Path, latest: Callable[[], Charter], *, address: str, restored: bool = False) -> None:
    """Serve the log in `folder` until the process is ended."""
    with closing(Store(folder, writable=True)) as store:
        ledger = Ledger(Identity.read(folder), latest, store, restored=restored)
        listener = ledger.listen(address)
        _logger.info("The ledger is ready on %s, with %d entries.", address, len(ledger.log.tree))
        try:
            while not ledger.failed.wait(0.2):
                ledger.follow()
        finally:
            listener.close()
    assert ledger.failure
    raise ledger.failure
