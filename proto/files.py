"""Bract's own files: their names, and writing them so that a crash leaves the old or the new, whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .errors import BractError

PathLike = str | os.PathLike[str]
MODEL, OWN_MODEL, PREVIEW, CLEANING = "model.safetensors", "own.safetensors", "preview.json", "cleaning.json"
CONFUSION = "confusion.json"
"""What a site leaves in its folder."""
TREES = "trees.safetensors"
"""What a requestor has bought."""
PAYLOADS = "payloads"
"""The server's folder of ciphertexts, each named by its hash."""


def model_in(run: Path) -> Path:
    """`run` is a run's or a site's folder, or a model's own file."""
    return run if run.suffix == ".safetensors" or run.is_file() else run / MODEL


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BractError(
            f"Cannot write {path}: {error.strerror}.",
            "Check the folder's permissions and free space, and run the command again.",
        ) from None


@contextmanager
def created(path: Path, *, secret: bool = False) -> Iterator[BinaryIO]:
    """A new file, which is on disk once the block ends. A secret is readable by its owner alone from its first byte."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600 if secret else 0o666)) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def replace(draft: Path, path: Path) -> None:
    with writing(path):
        draft.replace(path)
        if os.name == "posix":  # the new name is durable only once its folder is
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


def write(path: Path, *pieces: bytes | memoryview, secret: bool = False) -> None:
    """Replace `path` at one stroke."""
    draft = path.with_name(f".{path.name}.draft")
    with writing(path):
        try:
            with created(draft, secret=secret) as file:
                file.writelines(pieces)
            replace(draft, path)
        except BaseException:
            with suppress(OSError):
                draft.unlink()  # on a full disk it holds the last of the room
            raise
