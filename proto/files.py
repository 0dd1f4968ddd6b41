"""Reading users' files, and writing Bract's own so that a crash leaves the old or the new, whole."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, BinaryIO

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


def _open_zip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not (name.endswith("/") or name.startswith("__MACOSX"))]
        if len(names) != 1:
            raise BractError(f"{path} holds {len(names)} files, not one.", "Unpack it, and give the one you mean.")
        return archive.open(names[0])


PACKED: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _open_zip}


def read_text(path: Path, *, limit: int, encoding: str = "utf-8-sig", remedy: str = "Save it as UTF-8.") -> str:
    """A name that ends in one of `PACKED` is unpacked, and `limit` holds for what comes out."""
    try:
        with PACKED[suffix](path) if (suffix := path.suffix.lower()) in PACKED else path.open("rb") as file:
            if path.stat().st_size > limit or len(content := file.read(limit + 1)) > limit:
                raise BractError(f"{path} is over the limit of {limit // 2**20} MiB.", "Give a smaller file.")
        return io.TextIOWrapper(io.BytesIO(content), encoding).read()
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        if isinstance(error, OSError) and error.errno:
            raise BractError(f"Cannot read {path}: {error.strerror}.", "Check the path and its permissions.") from None
        raise BractError(
            f"{path} is not a whole {suffix} file.", "Pack it again without a password, or give the plain file."
        ) from None
    except (UnicodeError, LookupError):
        raise BractError(f"{path} is not {encoding.removesuffix('-sig')} text.", remedy) from None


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
