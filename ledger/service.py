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
        self._lock, self._disk = threading.Lock(), threading.Lock()
        """One for the log and one for the store. Whoever needs both takes the store's first."""
        self._stored, self._unstored = self.log.position, Page()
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
        if self.log.tree:
            return
        with self._lock, suppress(BractError):
            if not self.log.tree and (charter := self._latest()).fingerprint != self._charter.fingerprint:
                self._charter, self.log = charter, Log(charter)

    def Append(self, request: AppendRequest, context: grpc.ServicerContext) -> AppendReply:
        with self._serving(context) as caller:
            self._hold(context)
            stale = request.entry not in self.log and not self._append(request.entry, caller)
        with self._on_disk(context):
            return AppendReply(stale=stale, page=self._page(request.position) if request.HasField("position") else None)

    def Cosign(self, request: Cosignature, context: grpc.ServicerContext) -> AppendReply:
        with self._serving(context):
            self._hold(context)
            signed = self.log.cosignatures[request.block - 1 : request.block]
            if not (signed and request.site in signed[0]):
                self.log.add_cosignature(request)
                self._unstored.cosignatures.append(request)
                self._close_blocks()
        with self._on_disk(context):
            return AppendReply()

    def Read(self, request: ReadRequest, context: grpc.ServicerContext) -> Page:
        with self._serving(context) as caller:
            if is_ahead(request, self.log.position):
                return Page(behind=self.log.position)
            self._heard.add(caller)
            self._hold(context)
            if len(self.log.closings) > len(self.log.checkpoints):  # it was restored up to just short of a block
                self._close_blocks()
        with self._on_disk(context):
            return self._page(request)

    def Restore(self, request: RestoreRequest, context: grpc.ServicerContext) -> AppendReply:
        with self._on_disk(context), self._serving(context) as caller:
            if self._written:
                raise Refused("it has already taken other entries in their place")
            if request.position != self._stored:
                return AppendReply(stale=True)
            try:
                self.log.extend(request.page)
            except BrokenLedger as error:
                self.log = self._load()
                raise Refused(error.cause) from None
            self._store.add(request.page, self._stored)
            self._stored, self._hold_until = self.log.position, time.monotonic() + self._charter.terms.deadline
            _logger.warning("The ledger was behind. It took %d entries from %s.", len(request.page.entries), caller)
            return AppendReply()

    def _append(self, stored: bytes, caller: str) -> bool:
        """False if the log has moved on from what the entry rests on."""
        entry = open_entry(stored, self.log.charter)
        if entry.author != caller:
            raise Refused(f"{caller} cannot append for {entry.author}")
        if fits := self.log.leads_to(entry):
            self.log.add_entry(stored, entry)
            self._unstored.entries.append(stored)
            self._close_blocks()
        return fits

    def _page(self, position: ReadRequest) -> Page:
        if is_ahead(position, self._stored):
            return Page(behind=self._stored)
        return Page() if position == self._stored else self._store.read(position, paged=True)

    def _load(self) -> Log:
        log = Log(self._charter)
        log.resume(self._store.read(), f"{self._store.path} is of")
        return log

    def _hold(self, context: grpc.ServicerContext) -> None:
        if self._written or self.log.ended or time.monotonic() >= self._hold_until:
            return
        if unheard := [name for name in self.log.charter.parties if name not in self._heard]:
            context.abort(tls.NOT_YET, f"it has just started, and waits to compare copies with {listed(unheard)}.")

    def _close_blocks(self) -> None:
        while len(self.log.closings) > len(self.log.checkpoints):
            checkpoint, leaves = self.log.next_block(time.time_ns() // 10**6)
            block = Block(text=checkpoint.text, signature=self._identity.sign(checkpoint.text.encode()), leaves=leaves)
            self.log.add_block(block)
            self._unstored.blocks.append(block)
        self._written = True

    @contextmanager
    def _serving(self, context: grpc.ServicerContext) -> Iterator[str]:
        """Hold the log, for the party that is named."""
        self.follow()
        with self._lock:
            try:
                yield self._caller(context)
            except Refused as refusal:
                _logger.warning("Refused %s: %s.", self._caller(context), refusal)
                context.abort(grpc.StatusCode.FAILED_PRECONDITION, refusal.cause[:600])

    @contextmanager
    def _on_disk(self, context: grpc.ServicerContext) -> Iterator[None]:
        """Hold the store, once it has all that the log has. Callers who queue here share one write."""
        with self._disk:
            try:
                if self.failure:
                    raise self.failure
                with self._lock:
                    page, position, self._unstored = self._unstored, self.log.position, Page()
                if position != self._stored:
                    self._store.add(page, self._stored)
                    self._stored = position
                yield
            except BractError as error:
                self.failure = error
                self.failed.set()
                context.abort(tls.NOT_YET, "it cannot use its disk.")


def serve_ledger(folder: Path, latest: Callable[[], Charter], *, address: str, restored: bool = False) -> None:
    """Serve the log in `folder` until the process is ended."""
    with closing(Store(folder, writable=True)) as store:
        ledger = Ledger(Identity.read(folder), latest, store, restored=restored)
        with closing(ledger.listen(address)):
            _logger.info("The ledger is ready on %s, with %d entries.", address, len(ledger.log.tree))
            while not ledger.failed.wait(0.2):
                ledger.follow()
    assert ledger.failure
    raise ledger.failure
