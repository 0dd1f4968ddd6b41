"""A member's lines to the ledger and the server, and its verified view of the contract."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import grpc

from ..clients.acceptance import Standing
from ..crypto.identity import Identity, seal
from ..crypto.link import Link
from ..ledger.client import LedgerClient
from ..ledger.log import Log
from ..ledger.store import Store
from ..proto.bract_pb2 import Order, Parcel
from ..proto.bract_pb2_grpc import DepotStub
from ..proto.charter import Charter, sha256
from ..proto.config import SERVER
from ..proto.contract import Deal
from ..proto.errors import BractError, Refused, listed, printable
from ..proto.records import Founding
from .depot import MOST_BYTES, PARCEL

Result = TypeVar("Result")
_QUIET_SECONDS = 4
_logger = logging.getLogger(__name__)


class Trader:
    def __init__(self, folder: Path, charter: Charter, copy: Path | None = None) -> None:
        """Its copy of the ledger is in its `folder`, unless another place for that is given."""
        if not charter.terms.market:
            raise BractError("The charter is for training, not for a market.", "Give the hub's terms a table [market].")
        self.identity, self.log = Identity.read(folder), Log(charter)
        self.ledger = LedgerClient(self.identity, self.log, Store(copy or folder, writable=True))
        assert self.log.transcript.contract
        self.name, self.contract = self.identity.name, self.log.transcript.contract
        self._standing = Standing(folder, self.identity, self.ledger)
        self._link: Link[DepotStub] = Link(self.identity, self.log.transcript.membership, SERVER, DepotStub)
        self.watch: Callable[[], object] = bool
        """Called while it waits. It may raise."""

    def close(self) -> None:
        self.ledger.close()

    def wait(self, until: Callable[[], object] = lambda: True) -> None:
        """Follow the ledger, and witness its blocks."""
        pause, remark = 0.005, time.monotonic() + _QUIET_SECONDS
        while True:
            self.ledger.sync()
            if self.log.transcript.run.get(Founding):
                self._standing.consider_proposal()
                self.ledger.cosign()
                if objection := self._standing.objection:
                    raise BractError(f"{self.name} cannot trade: {objection}.", "Give the hub's latest charter.")
                if until():
                    return
            if time.monotonic() > remark:
                remark, seconds = math.inf, self.log.charter.terms.deadline
                for deal in (deal for deal in self.contract.open.values() if deal.requestor == self.name):
                    _logger.info("Waiting for %s, for at most %g s.", listed(deal.awaited) or "the server", seconds)
            self.watch()
            time.sleep(pause := min(0.25 if not self.contract.open else 0.03, 1.3 * pause))

    def put(self, deal: Deal, payload: bytes) -> str:
        name = deal.purchase.purchase

        def parcels() -> Iterator[Parcel]:
            return (Parcel(purchase=name, data=payload[at : at + PARCEL]) for at in range(0, len(payload), PARCEL))

        self._call(lambda stub: stub.Put(parcels(), timeout=self._patience))
        return sha256(payload)

    def get(self, deal: Deal, *digests: str, ciphertexts: int = 0) -> bytes:
        """The payload, or the sum of several. Raises `Refused` if the server does not have it."""
        order = Order(purchase=deal.purchase.purchase, digests=digests, ciphertexts=ciphertexts)

        def fetch(stub: DepotStub) -> bytes:
            payload = bytearray()
            for parcel in stub.Get(order, timeout=self._patience):
                payload += parcel.data
                if len(payload) > MOST_BYTES:
                    raise Refused("the server's payload is too large")
            return bytes(payload)

        payload = self._call(fetch)
        if len(digests) == 1 and sha256(payload) != digests[0]:
            raise Refused("the server's payload is not the one on the ledger")
        return payload

    def send(self, deal: Deal, message: bytes) -> dict[str, str]:
        """Seal it to each provider, and store that. Returns the hashes to sign."""
        members, purpose = self.log.charter.members, self._purpose(deal)
        # One that has been removed cannot fetch it, and lapses.
        sealed = {
            name: seal(message, members[name], purpose=purpose) if name in members else b"-" for name in deal.providers
        }
        return {name: self.put(deal, each) for name, each in sealed.items()}

    def receive(self, deal: Deal, sealed: Mapping[str, str]) -> bytes:
        return self.identity.unseal(self.get(deal, sealed[self.name]), purpose=self._purpose(deal))

    @property
    def _patience(self) -> float:
        return max(60, self.log.charter.terms.deadline)

    def _purpose(self, deal: Deal) -> bytes:
        return f"bract market v1 {self.log.charter.run} {deal.purchase.purchase}".encode()

    def _call(self, call: Callable[[DepotStub], Result]) -> Result:
        """Every call is safe to repeat, so it waits out a server that is not there."""
        while True:
            try:
                result = call(self._link.stub)
            except grpc.RpcError as error:
                if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
                    raise Refused(f"the server answered that {printable(error.details() or '')}") from None
                self._link.failed(error)
                self.watch()
            else:
                self._link.succeeded()
                return result
