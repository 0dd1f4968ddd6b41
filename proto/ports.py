"""Taking a TCP port, with an error that says what to do if it is busy."""

import os
import socket

from .errors import BractError


def reserve(address: str) -> socket.socket:
    """A socket that listens on `host:port`. Port 0 is any free one."""
    host, _, port = address.rpartition(":")
    try:
        return socket.create_server(
            (host.strip("[]"), int(port)), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise BractError(
            f"Cannot listen on {address}: {os.strerror(error.errno or 0)}.",
            "Stop the program that uses the port, or choose another with --port.",
        ) from None
