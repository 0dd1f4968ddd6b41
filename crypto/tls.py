"""gRPC over mutual TLS, between the parties of one charter."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import grpc

from ..proto.charter import Charter, Service
from ..proto.ports import reserve
from .certificates import HOST, issue, issued_by
from .identity import Identity

MAX_RPC_BYTES = 16 * 2**20
_BOTH_ENDS = [
    ("grpc.max_receive_message_length", MAX_RPC_BYTES),
    # Pings keep a connection open through a long training, and show when it has died.
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
]


def dial(identity: Identity, service: Service) -> grpc.Channel:
    """A channel that trusts `service` alone, and keeps trying until it is there."""
    key, certificate = issue(identity.authority_secret, identity.authority)
    credentials = grpc.ssl_channel_credentials(service.party.authority.encode(), key.encode(), certificate.encode())
    options = [
        *_BOTH_ENDS,
        ("grpc.ssl_target_name_override", HOST),
        ("grpc.enable_http_proxy", 0),
        ("grpc.dns_enable_srv_queries", 0),
        ("grpc.service_config_disable_resolution", 1),
        ("grpc.dns_min_time_between_resolutions_ms", 500),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),
    ]
    return grpc.secure_channel(service.address, credentials, options)


def listen(
    identity: Identity, charter: Charter, address: str, add_service: Callable[[grpc.Server], None]
) -> grpc.Server:
    """Start a server that only the charter's parties can connect to."""
    reserve(address).close()  # gRPC would not say why it cannot listen
    options = [
        *_BOTH_ENDS,
        ("grpc.so_reuseport", 0),  # else a second server would silently share the port
        ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    ]
    server = grpc.server(ThreadPoolExecutor(4 * len(charter.parties)), options=options)
    add_service(server)
    key, certificate = issue(identity.authority_secret, identity.authority)
    authorities = "".join(party.authority for party in charter.parties.values()).encode()
    server.add_secure_port(
        address, grpc.ssl_server_credentials([(key.encode(), certificate.encode())], authorities, True)
    )
    server.start()
    return server


def callers(charter: Charter) -> Callable[[grpc.ServicerContext], str]:
    """A function that names the party behind a call. A certificate's own claims count for nothing."""

    @lru_cache(maxsize=4 * len(charter.parties))
    def owner(certificate: bytes) -> str | None:
        return next((name for name, party in charter.parties.items() if issued_by(certificate, party.authority)), None)

    def caller(context: grpc.ServicerContext) -> str:
        if (name := owner(next(iter(context.auth_context()["x509_pem_cert"])))) is None:
            context.abort(grpc.StatusCode.PERMISSION_DENIED, "the caller is not in the charter")
        return name

    return caller
