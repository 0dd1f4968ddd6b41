"""Checking the choice of an engine before anything starts."""

import socket
from importlib.util import find_spec
from pathlib import Path

from ..proto import ports
from ..proto.config import LONGEST_DEADLINE, Config
from ..proto.errors import BractError, needs_own_engine
from ..proto.schema import suggest
from ..strategies import Asynchronous, make_strategy

ENGINES = ("local", "ray")
_LOOPBACK = "127.0.0.1"


def fitted(config: Config, home: Path, engine: str, cluster: str | None) -> Config:
    """The configuration as that engine runs it."""
    if engine not in ENGINES:
        raise BractError(f"There is no engine {engine!r:.40}.", suggest(engine, ENGINES))
    if engine == "local":
        if cluster:
            raise BractError("A cluster is for Ray.", "Add --engine ray.")
        return config
    if not find_spec("ray"):
        raise BractError("Ray is not installed.", "Install Bract with its extra: pip install '.[ray]'.")
    if isinstance(make_strategy(config.terms, home), Asynchronous):
        raise needs_own_engine(config.strategy.name)
    # Sites queue for a worker, and that should not make them late.
    return config if "deadline" in config.model_fields_set else config.model_copy(update={"deadline": LONGEST_DEADLINE})


def own_host(cluster: str | None) -> str:
    """The address by which the sites reach this machine."""
    if not cluster:
        return _LOOPBACK
    remedy = "Give the HOST:PORT that `ray start --head` printed."
    try:
        with socket.create_connection(ports.split(cluster), timeout=5) as connection:
            return str(connection.getsockname()[0])
    except (BractError, ValueError):
        raise BractError(f"{cluster!r:.80} is not a cluster's address.", remedy) from None
    except OSError as error:
        raise BractError(f"No cluster answers at {cluster}: {error.strerror or 'timed out'}.", remedy) from None
