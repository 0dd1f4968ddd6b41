"""The ledger as the server and the sites use it. They believe nothing that they have not verified."""

import shutil
from collections.abc import Callable
from contextlib import closing, suppress
from typing import TypeVar

import grpc

from ..crypto.identity import Identity
from ..crypto.link import Link
from ..proto import files
from ..proto.bract_pb2 import AppendRequest, Page, ReadRequest, RestoreRequest
from ..proto.bract_pb2_grpc import LedgerStub
from ..proto.config import LEDGER
from ..proto.errors import Refused, printable
from ..proto.records import Record
from ..proto.transcript import Transcript
from .blocks import cosign
from .entries import sign_entry
from .log import BrokenLedger, Log, blame, is_ahead
from .store import FILE, Store

Request = TypeVar("Request")
Reply = TypeVar("Reply")
PROOF = "proof"
"""Where a party that stops at a broken ledger leaves what it was shown."""
_REFUSALS = (grpc.StatusCode.FAILED_PRECONDITION, grpc.StatusCode.RESOURCE_EXHAUSTED)
_TRIES = 3


class LedgerClient:
    """Every call is safe to repeat, so each waits out a ledger that is not there."""

    def __init__(self, identity: Identity, log: Log, copy: Store) -> None:
        self.log, self._identity, self._copy = log, identity, copy
        self._cosigned = 0
        self.link: Link[LedgerStub] = Link(identity, log.transcript.membership, LEDGER, LedgerStub)
        if not log.tree:
            log.resume(copy.read(), f"{copy.path.parent} belongs to")

    @property
    def transcript(self) -> Transcript:
        return self.log.transcript

    def close(self) -> None:
        self._copy.close()

    def sync(self, first: Page | None = None) -> None:
        """Verify what is new and put it in the copy, or hand back what the ledger has lost.

        `first` is the first page, if the ledger has sent that already.
        """
        handed_back = None
        while True:
            position = self.log.position
            page, first = first or self._try(self.link.stub.Read, position), None
            if page is None:
                handed_back = None
            elif page.HasField("behind"):
                with blame("its end", LEDGER):
                    handed_back = self._hand_back(page.behind, again=page.behind == handed_back)
            else:
                self._take(page, position)
                if not page.more:
                    return

    def append(self, record: Record) -> bool:
        """Sign, append, and see it in the copy. False if it is the server's, and the log has moved on."""
        after = self.log.root if record.by_server else None
        entry, acknowledged = sign_entry(self._identity, self.log.charter, record, after), 0
        while entry not in self.log:
            with blame("its end", LEDGER):
                if acknowledged == _TRIES:
                    raise Refused(f"it acknowledges a record of kind {record.kind}, and then does not show it")
            reply = self._try(self.link.stub.Append, AppendRequest(entry=entry, position=self.log.position))
            self.sync(reply.page if reply and reply.HasField("page") else None)
            if reply and reply.stale:
                return entry in self.log
            acknowledged += bool(reply)
        return True

    def offer(self, record: Record) -> None:
        """Try once to append a member's record, as a process that is stopping does."""
        with suppress(grpc.RpcError):
            self.link.stub.Append(AppendRequest(entry=sign_entry(self._identity, self.log.charter, record)), timeout=3)

    def decide(self, decision: Callable[[], Record]) -> None:
        """Append a record that rests on every entry before it; if another slips in first, decide again."""
        while not self.append(decision()):
            pass

    def cosign(self) -> None:
        """Witness every verified block that this site may and has not yet."""
        name, party = self._identity.name, self._identity.party
        while (block := self._cosigned) < len(self.log.checkpoints):
            while name not in self.log.cosignatures[block] and self.log.witnesses[block].has(name, party):
                self._try(self.link.stub.Cosign, cosign(self._identity, self.log.checkpoints[block]))
                self.sync()
            self._cosigned += 1

    def _take(self, page: Page, position: ReadRequest) -> None:
        try:
            self.log.extend(page)
        except BrokenLedger as error:
            folder = self._copy.path.parent / PROOF
            shutil.rmtree(folder, ignore_errors=True)
            files.write(folder / FILE, self._copy.export())
            with closing(Store(folder, writable=True)) as proof:
                proof.add(page, position)
            raise BrokenLedger(error.cause, f"Show the others the proof: `bract audit {folder}`.") from None
        if page.entries or page.blocks or page.cosignatures:
            self._copy.add(page, position)

    def _hand_back(self, behind: ReadRequest, *, again: bool) -> ReadRequest | None:
        """Returns where the ledger stood, if it has answered."""
        try:
            if again or not is_ahead(self.log.position, behind):
                raise Refused("it does not take them back")
            request = RestoreRequest(position=behind, page=self._copy.read(behind, paged=True))
            return behind if self._try(self.link.stub.Restore, request) else None
        except Refused as refusal:
            raise Refused(
                f"its history is cut short, to {behind.entries} entries of this copy's {len(self.log.tree)} and "
                f"{behind.blocks} blocks of its {len(self.log.checkpoints)}; {refusal}"
            ) from None

    def _try(self, method: "grpc.UnaryUnaryMultiCallable[Request, Reply]", request: Request) -> Reply | None:
        try:
            reply = method(request, timeout=30)
        except grpc.RpcError as error:
            if error.code() in _REFUSALS:
                raise Refused(f"the ledger answered that {printable(error.details() or '')}") from None
            self.link.failed(error)
            return None
        self.link.succeeded()
        return reply
