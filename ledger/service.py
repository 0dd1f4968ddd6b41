"""The ledger as a gRPC service."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import grpc

from ..crypto import tls
from ..crypto.identity import Identity
from ..proto.bract_pb2 import AppendReply, AppendRequest, Block, Cosignature, Page, ReadRequest
from ..proto.bract_pb2_grpc import LedgerServicer, add_LedgerServicer_to_server
from ..proto.charter import Charter
from ..proto.errors import BractError, Refused
from .entries import open_entry
from .log import Log
from .merkle import leaf_hash
from .store import Store


class Ledger(LedgerServicer):
    def __init__(self, identity: Identity, charter: Charter, store: Store) -> None:
        self._identity, self._store = identity, store
        self._log = Log(charter)
        self._log.extend(store.read())
        self._known = set(self._log.tree.leaves)
        self._caller = tls.callers(charter)
        self._lock = threading.Lock()
        self.failure: BractError | None = None
        """Set once the disk has failed. Memory is then ahead of it, so the service must restart."""
        self.failed = threading.Event()

    def Append(self, request: AppendRequest, context: grpc.ServicerContext) -> AppendReply:
        log = self._log
        with self._serving(context) as caller:
            if leaf_hash(request.entry) in self._known:
                return AppendReply()
            if request.HasField("expected_size") and request.expected_size != len(log.tree):
                return AppendReply(stale=True)
            entry = open_entry(request.entry, log.charter)
            if entry.author != caller:
                raise Refused(f"{caller} cannot append for {entry.author}")
            position, page = log.position, Page(entries=[request.entry])
            log.add_entry(request.entry, entry)
            if len(log.closings) > len(log.checkpoints):
                checkpoint, leaves = log.next_block(time.time_ns() // 10**6)
                signature = self._identity.sign(checkpoint.text.encode())
                page.blocks.append(Block(text=checkpoint.text, signature=signature, leaves=leaves))
                log.add_block(page.blocks[0])
            self._store.add(page, position)
            self._known.add(log.tree.leaves[-1])
            return AppendReply()

    def Cosign(self, request: Cosignature, context: grpc.ServicerContext) -> AppendReply:
        with self._serving(context):
            signed = self._log.cosignatures[request.block - 1 : request.block]
            if not (signed and request.site in signed[0]):
                position = self._log.position
                self._log.add_cosignature(request)
                self._store.add(Page(cosignatures=[request]), position)
            return AppendReply()

    def Read(self, request: ReadRequest, context: grpc.ServicerContext) -> Page:
        with self._serving(context):
            if request.entries > len(self._log.tree):
                raise Refused(f"the ledger has {len(self._log.tree)} entries, but had {request.entries} before")
            return self._store.read(request, paged=True)

    @contextmanager
    def _serving(self, context: grpc.ServicerContext) -> Iterator[str]:
        caller = self._caller(context)
        with self._lock:
            try:
                if self.failure:
                    raise self.failure
                yield caller
            except Refused as refusal:
                context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(refusal))
            except BractError as error:
                self.failure = error
                self.failed.set()
                context.abort(grpc.StatusCode.UNAVAILABLE, "the ledger cannot use its disk")


def serve_ledger(folder: Path, charter: Charter, *, address: str) -> None:
    """Serve the log in `folder` until the process is ended."""
    identity = Identity.read(folder)
    ledger = Ledger(identity, charter, Store(folder, writable=True))
    server = tls.listen(identity, charter, address, lambda to: add_LedgerServicer_to_server(ledger, to))
    ledger.failed.wait()
    server.stop(1).wait()
    assert ledger.failure
    raise ledger.failure
