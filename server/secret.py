"""The secret from which the server draws the seeds of sketches and projections."""

import secrets
from pathlib import Path

from ..proto import files

FILE = "sketch.secret"


def ensure_secret(folder: Path) -> bytes:
    if not (folder / FILE).exists():
        files.write(folder / FILE, secrets.token_bytes(32), secret=True)
    return (folder / FILE).read_bytes()
