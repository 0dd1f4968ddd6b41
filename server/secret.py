"""The secret from which the server draws the seeds of sketches and projections."""

import secrets
from pathlib import Path

from ..proto import files
from ..proto.charter import sha256

FILE = "sketch.secret"


def ensure_secret(folder: Path) -> bytes:
    if not (folder / FILE).exists():
        files.write(folder / FILE, secrets.token_bytes(32), secret=True)
    return (folder / FILE).read_bytes()


def simulated_secret(seed: int) -> bytes:
    """In a simulation the sketches follow the seed, so that a run repeats exactly. Keys never do."""
    return sha256(f"sketch {seed}".encode()).encode()
