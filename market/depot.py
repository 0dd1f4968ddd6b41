"""The market's server: it stores and adds ciphertexts, keeps the clock, and has the contract's settlements recorded."""

import logging
import shutil
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import NoReturn

import grpc

from ..crypto import counts, tls
from ..crypto.identity import Identity
from ..crypto.listener import Listener, callers
from ..ledger.client import LedgerClient
from ..ledger.log import Log
from ..ledger.store import Store
from ..proto import files
from ..proto.bract_pb2 import Order, Parcel, Receipt
from ..proto.bract_pb2_grpc import DepotServicer, add_DepotServicer_to_server
from ..proto.charter import Charter
from ..proto.config import SERVER
from ..proto.contract import Deal
from ..proto.errors import BractError, Refused
from ..proto.trades import MOST_PROVIDERS, Lapse
from ..server.clerk import Clerk
from ..server.payloads import Payloads

MOST_BYTES, _MOST_IN_ALL, PARCEL = 2**30, 2**35, 2**20
"""Of one payload, of a party's in one purchase, and of one message."""
_TICK = 0.2
_logger = logging.getLogger(__name__)


class Depot(DepotServicer):
    """It keeps nothing but the payloads of open purchases, so a restart costs only the clock."""

    def __init__(self, folder: Path, ledger: LedgerClient) -> None:
        assert ledger.transcript.contract
        self._folder, self._ledger, self._contract = folder / files.PAYLOADS, ledger, ledger.transcript.contract
        self._caller = callers(SERVER, lambda: ledger.transcript.membership)
        self.lock = threading.Lock()
        """For the ledger's client."""
        self._stored: Counter[tuple[str, str]] = Counter()
        self._moved: dict[str, tuple[int, float]] = {}
        """When each open purchase came to how many steps."""

    def Put(self, parcels: Iterator[Parcel], context: grpc.ServicerContext) -> Receipt:
        first, payload = next(parcels, Parcel()), bytearray()
        with self._serving(first.purchase, context) as (caller, _):
            for parcel in chain([first], parcels):
                payload += parcel.data
                if len(payload) > min(MOST_BYTES, _MOST_IN_ALL - self._stored[first.purchase, caller]):
                    raise Refused(f"a payload has at most {MOST_BYTES:,} bytes, and a party's {_MOST_IN_ALL:,}")
            self._stored[first.purchase, caller] += len(payload)
            Payloads(self._folder / first.purchase).keep(bytes(payload))
            return Receipt()

    def Get(self, request: Order, context: grpc.ServicerContext) -> Iterator[Parcel]:
        with self._serving(request.purchase, context) as (caller, deal):
            shelf, allowed = Payloads(self._folder / request.purchase), _addressed_to(caller, deal)
            if not 0 < len(request.digests) <= MOST_PROVIDERS or not allowed.issuperset(request.digests):
                raise Refused(f"that is not for {caller}")
            if not all(digest in shelf for digest in request.digests):
                raise Refused("it has not been stored")
            payloads = [bytes(shelf[digest]) for digest in request.digests]
            payload = b"".join(counts.add(payloads, request.ciphertexts)) if payloads[1:] else payloads[0]
        for start in range(0, len(payload), PARCEL):
            yield Parcel(data=payload[start : start + PARCEL])

    def keep_time(self) -> None:
        """Record who has let the deadline pass, and settle what is due. A record that comes too late is refused."""
        now, deadline = time.monotonic(), self._ledger.log.charter.terms.deadline
        for name, deal in [*self._contract.open.items()]:
            if self._moved.get(name, (None,))[0] != deal.steps:
                self._moved[name] = deal.steps, now
            late = deal.awaited if now > self._moved[name][1] + deadline else []
            for party in late:
                if party in deal.awaited and self._ledger.append(Lapse(purchase=name, party=party)):
                    _logger.warning("%s has let the deadline of purchase %.12s pass.", party, name)
            if not (deal.awaited or deal.settlement) and self._ledger.append(settlement := deal.due()):
                _logger.info("Purchase %.12s of %s is settled: %s.", name, deal.requestor, settlement.payments)
                del self._moved[name]
        for folder in (each for each in self._folder.glob("*") if each.name not in self._contract.open):
            shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def _serving(self, purchase: str, context: grpc.ServicerContext) -> Iterator[tuple[str, Deal]]:
        caller = self._caller(context)
        try:
            with self.lock:
                self._ledger.sync()
            if not (deal := self._contract.open.get(purchase)) or caller not in (deal.requestor, *deal.providers):
                raise Refused(f"{caller} has no part in an open purchase of that name")
            yield caller, deal
        except Refused as refusal:
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, refusal.cause[:600])
        except BractError as error:
            _logger.warning("%s", error)
            context.abort(tls.NOT_YET, "it cannot use its disk or its ledger.")


def _addressed_to(party: str, deal: Deal) -> set[str]:
    if party == deal.requestor:
        return {each for replies in deal.replies for reply in replies.values() for each in (reply.totals, reply.counts)}
    sealed = [record.sealed for record in (*deal.queries, deal.disclosure) if record]
    return {deal.purchase.key, *(each[party] for each in sealed if party in each)}


def serve_market(folder: Path, charter: Charter, latest: Callable[[], Charter], *, address: str) -> NoReturn:
    """Serve until the process is ended. `latest` gives the charter as the operator wants it now."""
    identity = Identity.read(folder)
    with closing(LedgerClient(identity, Log(charter), Store(folder, writable=True))) as ledger:
        clerk, depot, membership = Clerk(ledger, latest), Depot(folder, ledger), ledger.transcript.membership
        clerk.found()
        with closing(
            Listener(identity, lambda: membership, address, lambda to: add_DepotServicer_to_server(depot, to))
        ):
            _logger.info("The market's server is ready on %s.", address)
            while True:
                with depot.lock:
                    ledger.sync()
                    clerk.propose()
                    clerk.enact()
                    depot.keep_time()
                time.sleep(_TICK)
