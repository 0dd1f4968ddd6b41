"""A service's end of the connections: who may connect, and who is calling."""

import logging
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from importlib.metadata import version
from typing import NoReturn

import grpc

from ..proto.charter import Charter
from ..proto.config import MAX_SITES
from ..proto.errors import BractError
from ..proto.membership import Membership
from ..proto.ports import reserve
from . import tls
from .certificates import REISSUE_SECONDS, is_authority, issued_by, subject
from .identity import Identity

_logger = logging.getLogger(__name__)


class Listener:
    """A gRPC server that only those can connect to who are, were or are proposed as parties.

    When those change, or its own certificate is due, it starts afresh, and its callers dial again. gRPC can
    swap credentials in place, but in 1.86 that crashes the process if a handshake is under way.
    """

    def __init__(
        self,
        identity: Identity,
        membership: Callable[[], Membership],
        address: str,
        add_service: Callable[[grpc.Server], None],
    ) -> None:
        self._identity, self._membership, self._address, self._add_service = identity, membership, address, add_service
        self._threads, self._closed = ThreadPoolExecutor(4 * MAX_SITES), threading.Event()
        self._trust = self._due_trust()
        self._server = self._start(self._trust[0])
        self._watcher = threading.Thread(target=self._follow, daemon=True)
        self._watcher.start()

    def close(self) -> None:
        self._closed.set()
        self._watcher.join()
        self._server.stop(None).wait()

    def _due_trust(self) -> tuple[frozenset[str], float]:
        return _authorities(tuple(each.text for each in _known(self._membership()))), time.time() // REISSUE_SECONDS

    def _follow(self) -> None:
        while not self._closed.wait(0.2):
            if (trust := self._due_trust()) != self._trust:
                self._server.stop(None).wait()
                try:
                    self._server, self._trust = self._start(trust[0]), trust
                except BractError as error:
                    _logger.warning("%s", error)
                    self._closed.wait(5)

    def _start(self, authorities: frozenset[str]) -> grpc.Server:
        credentials = grpc.ssl_server_credentials(
            [tls.certificate_of(self._identity)], "".join(authorities).encode(), True
        )
        # gRPC would not say why it cannot listen.
        reserve(self._address, option="`bract init --port`").close()
        options = [
            *tls.BOTH_ENDS,
            ("grpc.so_reuseport", 0),  # else a second server would silently share the port
            ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
            ("grpc.server_handshake_timeout_ms", 10_000),
            ("grpc.max_concurrent_streams", 8),
            ("grpc.max_allowed_incoming_connections", _most_connections()),
        ]
        server = grpc.server(self._threads, options=options)
        self._add_service(server)
        try:
            server.add_secure_port(self._address, credentials)
        except RuntimeError:
            raise BractError(
                f"Cannot listen on {self._address}.", "Check that the address is this machine's."
            ) from None
        server.start()
        return server


def callers(service: str, membership: Callable[[], Membership]) -> Callable[[grpc.ServicerContext], str]:
    """A function that names the party behind a call, or turns it away. A certificate's own claims count for nothing."""

    @lru_cache(maxsize=4 * MAX_SITES)
    def owner(certificate: bytes, fingerprint: str) -> str | None:
        parties = (charter.parties for charter in _known(membership()) if charter.fingerprint == fingerprint)
        return next(
            (name for name, party in next(parties, {}).items() if issued_by(certificate, party.authority)), None
        )

    @lru_cache(maxsize=MAX_SITES)
    def note(refusal: str) -> None:
        _logger.warning("Turned away: %s", refusal)

    def caller(context: grpc.ServicerContext) -> str:
        def refuse(code: grpc.StatusCode, reason: str) -> NoReturn:
            note(reason)
            context.abort(code, reason)

        now, certificate = membership(), next(iter(context.auth_context()["x509_pem_cert"]))
        found = (
            (name, charter)
            for charter in (now.charter, *_known(now))
            if (name := owner(certificate, charter.fingerprint))
        )
        name, charter = next(found, ("the caller", None))
        agent = str(dict(context.invocation_metadata()).get("user-agent"))
        _, protocol, release, run, *_ = [*agent.partition(" ")[0].split("/"), "", "", ""]
        if protocol != str(tls.PROTOCOL):
            refuse(
                tls.NEVER,
                f"the versions do not match: {name} has Bract {release!a:.30} with protocol {protocol!a:.10}, and the "
                f"{service} has '{version('bract')}' with '{tls.PROTOCOL}'. Install the same release on both.",
            )
        if run != now.charter.run:
            refuse(
                tls.NEVER,
                f"the charters differ: that of {name} is for run {run!a:.66}, and that of the {service} for "
                f"'{now.charter.run}'. Give the hub's latest charter.json to the one that lacks it.",
            )
        if charter is None or charter.revision > now.charter.revision:
            if now.final:
                refuse(tls.NEVER, f"the run ended before the members had approved {name}.")
            refuse(tls.NOT_YET, f"{name} is not a member until the others have approved the amendment.")
        if charter.revision < now.charter.revision:
            refuse(
                tls.NEVER, f"{name} was removed from the charter, or its keys replaced. Ask the hub to admit it again."
            )
        return name

    return caller


def _known(membership: Membership) -> list[Charter]:
    """Newest first."""
    charters = [*membership.charters, membership.given, *filter(None, [membership.proposal])]
    return sorted(charters, key=lambda charter: -charter.revision)


@lru_cache(maxsize=1)
def _authorities(charters: tuple[str, ...]) -> frozenset[str]:
    """Of a renewed authority only the newest certificate, since TLS tries one for each subject."""
    parties = [party for text in reversed(charters) for party in Charter.parse(text).parties.values()]
    return frozenset(
        {subject(each.authority): each.authority for each in parties if is_authority(each.authority)}.values()
    )


def _most_connections() -> int:
    """So few that a flood of them leaves this process able to open its files."""
    most = 16 * MAX_SITES
    if sys.platform == "win32":
        return most
    import resource

    allowed, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= allowed < most:
        allowed = most if ceiling == resource.RLIM_INFINITY else min(most, ceiling)
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, ceiling))
    return (most if allowed < 0 else min(most, allowed)) // 2
