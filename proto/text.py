"""Reading a file of text, packed or not, up to a limit."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from .errors import BractError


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
