"""gRPC over mutual TLS, between the parties of one run."""

from importlib.metadata import version

import grpc

from ..proto.charter import Service
from ..proto.errors import BractError
from .certificates import HOST, issue, lapse
from .identity import Identity

PROTOCOL = 2
"""Goes up whenever two releases could not run together."""
MAX_RPC_BYTES = 4 * 2**20
NOT_YET, NEVER = grpc.StatusCode.ABORTED, grpc.StatusCode.PERMISSION_DENIED
"""How a service turns a caller away. The details say why."""
BOTH_ENDS = [
    ("grpc.max_receive_message_length", MAX_RPC_BYTES),
    ("grpc.enable_channelz", 0),
    # Pings keep a connection open through a long training, and show when it has died.
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
]


def dial(identity: Identity, service: Service, run: str) -> grpc.Channel:
    """A channel that trusts `service` alone, and keeps trying until it is there."""
    key, certificate = certificate_of(identity)
    options = [
        *BOTH_ENDS,
        ("grpc.primary_user_agent", f"bract/{PROTOCOL}/{version('bract')}/{run}"),
        ("grpc.ssl_target_name_override", HOST),
        ("grpc.enable_http_proxy", 0),
        ("grpc.enable_retries", 0),  # callers try again themselves
        ("grpc.dns_enable_srv_queries", 0),
        ("grpc.service_config_disable_resolution", 1),
        ("grpc.dns_min_time_between_resolutions_ms", 500),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 500),
    ]
    credentials = grpc.ssl_channel_credentials(service.party.authority.encode(), key, certificate)
    # Named outright, so that a host called "unix" is a host.
    return grpc.secure_channel(f"dns:///{service.address}", credentials, options)


def certificate_of(identity: Identity) -> tuple[bytes, bytes]:
    """A new secret key and its TLS certificate."""
    if reason := lapse(identity.authority):
        raise BractError(
            f"The certificate of {identity.name} {reason}.",
            "Correct the clock, or else run `bract renew` on its folder.",
        )
    key, certificate = issue(identity.authority_secret, identity.authority)
    return key.encode(), certificate.encode()
