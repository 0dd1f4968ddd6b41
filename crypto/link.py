"""A party's way to the server or the ledger, which says in plain words why it is down."""

import logging
import socket
import ssl
import time
from collections.abc import Callable
from typing import Generic, TypeVar

import grpc

from ..proto import ports
from ..proto.charter import Charter, Service
from ..proto.errors import BractError, printable
from ..proto.membership import Membership
from . import tls
from .certificates import REISSUE_SECONDS, issued_by, lapse
from .identity import Identity

Stub = TypeVar("Stub")
_UNREACHABLE = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED)
_logger = logging.getLogger(__name__)


class Link(Generic[Stub]):
    def __init__(
        self, identity: Identity, membership: Membership, service: str, stub: Callable[[grpc.Channel], Stub]
    ) -> None:
        self._identity, self._membership, self._service, self._make_stub = identity, membership, service, stub
        self._dialled: tuple[tuple[Service, float], Stub] | None = None
        self._next_look: float | None = None
        self._suspicion = ""
        self.trouble = ""
        """Why calls keep failing. Empty while they succeed."""

    @property
    def stub(self) -> Stub:
        """It follows amendments, and renews this party's TLS certificate."""
        charter = self._membership.newest
        wanted = charter.services[self._service], time.time() // REISSUE_SECONDS
        if not self._dialled or self._dialled[0] != wanted:
            self._dialled = wanted, self._make_stub(tls.dial(self._identity, wanted[0], charter.run))
        return self._dialled[1]

    def succeeded(self) -> None:
        if self.trouble:
            _logger.info("The %s answers again.", self._service)
        self._next_look, self._suspicion, self.trouble = None, "", ""

    def failed(self, error: grpc.RpcError) -> None:
        """Raise if there is no use in trying again. Else pause, and say what is wrong if it stays so."""
        self._next_look = self._next_look or time.monotonic() + 1
        if error.code() == tls.NEVER or time.monotonic() > self._next_look:
            reason = self.explain(error)
            if reason == self._suspicion != self.trouble:  # seen twice, so not a service that is just starting
                self.trouble = reason
                _logger.warning("%s Trying again.", reason)
            self._suspicion, self._next_look = reason, time.monotonic() + (10 if reason == self.trouble else 1)
        time.sleep(0.1)

    def explain(self, error: grpc.RpcError) -> str:
        if error.code() in _UNREACHABLE:
            return _diagnose(self._identity.name, self._membership.newest, self._service)
        if error.code() not in (tls.NEVER, tls.NOT_YET):
            return f"A call to the {self._service} failed: {printable(error.details() or error.code().name)}."
        said = f"The {self._service} says: {printable(error.details() or '')}"
        if error.code() == tls.NEVER:
            raise BractError(said)
        return said


def _diagnose(own: str, charter: Charter, name: str) -> str:
    """gRPC reports every failure to connect alike, so shake hands once more by hand. No data is sent."""
    service = charter.services[name]
    host, port = ports.split(service.address)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    another = f"Something other than this charter's {name} answers at {service.address}. Check the host and the port."
    try:
        with socket.create_connection((host, port), timeout=2) as plain, context.wrap_socket(plain) as secure:
            certificate = ssl.DER_cert_to_PEM_cert(secure.getpeercert(binary_form=True) or b"")
    except (socket.gaierror, UnicodeError):
        return f"The {name}'s host name {host!r} is unknown here. If it is wrong, run `bract init` again at the hub."
    except ConnectionRefusedError:
        return f"The {name} is not running at {service.address}."
    except (ssl.SSLError, ConnectionError):
        return another
    except OSError as error:
        return f"The {name} at {service.address} does not answer ({error.strerror or 'timed out'}). Check the network."
    if not issued_by(certificate.encode(), service.party.authority):
        return another
    for whose in (name, own):
        if whose in charter.parties and (reason := lapse(charter.parties[whose].authority)):
            return f"The charter's certificate for {whose} {reason}. Run `bract renew` there."
    if reason := lapse(certificate):
        return f"The {name}'s certificate {reason}. Correct the clock here or there."
    return f"The {name} refuses the certificate of {own}: it is not in the {name}'s charter, or a clock is days off."
