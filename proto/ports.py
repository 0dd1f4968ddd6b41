"""Addresses, and taking a TCP port, with an error that says what to do if it is busy."""

import os
import socket

from .errors import BractError


def join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise BractError(f"{address!r} is not an address.", "Write HOST:PORT, such as 0.0.0.0:9092 or [::1]:9092.")
    return host.strip("[]"), int(port)


def check_pair(port: int) -> None:
    """The server takes a port and the ledger the next."""
    if not 0 < port < 65535:
        raise BractError(f"There is no port {port} with another after it.", "Choose one from 1 to 65534.")


def reserve(address: str, *, option: str = "--port") -> socket.socket:
    """A socket that listens on `host:port`. Port 0 is any free one."""
    host, port = split(address)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except ValueError:
        raise BractError("This machine has no IPv6.", f"Listen on 0.0.0.0:{port}.") from None
    except OSError as error:
        raise BractError(
            f"Cannot listen on {address}: {os.strerror(error.errno or 0)}.",
            f"Stop the program that uses the port, or choose another with {option}.",
        ) from None
