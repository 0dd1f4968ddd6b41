"""Claiming a folder for results."""

import os
from collections.abc import Container, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path

from .errors import BractError
from .files import PathLike


@contextmanager
def claimed(out: PathLike | None, first: str, *, prefix: str = "", left: Container[Path] = ()) -> Iterator[Path]:
    """A folder that holds no other run, and that no run begun at the same moment can take. It gets the file `first`.

    `left` are those that the caller had claimed when it was interrupted.
    """
    stamp = f"{prefix}{datetime.now():%Y%m%d-%H%M%S}"
    choices = [Path(out)] if out else (Path("runs", f"{stamp}-{n}" if n > 1 else stamp) for n in count(1))
    for folder in choices:
        new = not folder.exists()
        try:
            is_own = folder.absolute() in left
            if not (new or is_own) and (folder.is_file() or any(folder.iterdir())):
                continue
            folder.mkdir(parents=True, exist_ok=True)
            os.close(os.open(folder / first, os.O_CREAT | (0 if is_own else os.O_EXCL), 0o666))
        except OSError as error:
            if (folder / first).exists():
                continue
            raise BractError(
                f"Cannot write to {folder}: {error.strerror}.", "Choose another folder with --out."
            ) from None
        try:
            yield folder
        finally:
            if not (folder / first).stat().st_size:  # the run came to nothing
                (folder / first).unlink()
                if new and not any(folder.iterdir()):
                    folder.rmdir()
        return
    raise BractError(f"{out} already holds something, and a run never overwrites.", "Choose a new folder with --out.")
