"""What a worker is given for one run, and what it gives back."""

from dataclasses import dataclass
from pathlib import Path

from ...proto.config import Config


@dataclass(frozen=True)
class Bout:
    tournament: str
    """Runs that share it share their data and their task."""
    config: Config
    home: Path
    attack: str | None = None
    attackers: tuple[str, ...] = ()
    unattacked: bytes | None = None
    """The model that the same strategy reaches when nobody attacks."""
    haste: float = 1
    """In an asynchronous run, how many times faster than the fastest other site the attackers are."""

    def run(self) -> "Score":
        from .fight import fight  # only a worker needs torch

        return fight(self)


@dataclass(frozen=True)
class Score:
    metric: str
    by_site: dict[str, float]
    """The metric on each honest site's test data."""
    success: float | None
    weights: dict[str, float]
    accepted: int
    left_out: str | None
    model: bytes
