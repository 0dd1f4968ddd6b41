"""A log in SQLite: the ledger's own, a site's copy, or the one in a run folder. It verifies nothing."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from ..proto import files
from ..proto.bract_pb2 import Block, Cosignature, Page, ReadRequest
from ..proto.errors import BractError

FILE = "ledger.sqlite"
FORMAT = 1
_SCHEMA = f"""
CREATE TABLE entries (position INTEGER PRIMARY KEY, entry BLOB NOT NULL);
CREATE TABLE blocks (number INTEGER PRIMARY KEY, text TEXT NOT NULL, signature BLOB NOT NULL, leaves BLOB NOT NULL);
CREATE TABLE cosignatures (
    position INTEGER PRIMARY KEY, block INTEGER NOT NULL, site TEXT NOT NULL, time INTEGER NOT NULL,
    signature BLOB NOT NULL
);
PRAGMA user_version = {FORMAT};
"""
_PAGE_BYTES = 2**20
"""With one more entry of the largest size, a page still fits a gRPC message."""
_REPLACE = "If it is the ledger's own, run `bract ledger --restore`. A site or the server can delete its copy."


def folder_of(path: files.PathLike) -> Path:
    """People name a copy by its folder or by its file."""
    return Path(path).parent if Path(path).name == FILE else Path(path)


def read_all(folder: Path) -> Page:
    with closing(Store(folder, writable=False)) as store:
        return store.read()


class Store:
    """Not for two threads at once. Entries count from 0 and blocks from 1."""

    def __init__(self, folder: Path, *, writable: bool) -> None:
        self.path = folder / FILE
        if not writable and not self.path.is_file():
            raise BractError(
                f"{folder} holds no {FILE}.", "Give the folder of a run, a site or a hub that has started."
            )
        with self._explained():
            if not self.path.exists():  # it appears whole, so that a reader never meets it without tables
                with closing(sqlite3.connect(":memory:")) as empty:
                    files.write(self.path, empty.executescript(_SCHEMA).connection.serialize())
            uri = f"{self.path.absolute().as_uri()}?mode={'rw' if writable else 'ro'}"
            self._db = sqlite3.connect(uri, uri=True, check_same_thread=False, isolation_level=None)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if not version:
                raise BractError(f"{self.path} is empty or not a ledger.", _REPLACE)
            if version != FORMAT:
                raise BractError(f"{self.path} has format {version}; this release reads {FORMAT}.", "Upgrade Bract.")
            if writable:
                self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")

    def close(self) -> None:
        """Leave one whole file, which can be copied alone, unless another process still has it open."""
        with suppress(sqlite3.Error):
            self._db.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE;")
        self._db.close()

    def add(self, page: Page, position: ReadRequest) -> None:
        """Store what follows `position`, all or nothing. It is on disk when this returns."""
        with self._transaction():
            self._db.executemany("INSERT INTO entries VALUES (?, ?)", enumerate(page.entries, position.entries))
            if not (page.blocks or page.cosignatures):
                return
            self._db.executemany(
                "INSERT INTO blocks VALUES (?, ?, ?, ?)",
                ((n, b.text, b.signature, b.leaves) for n, b in enumerate(page.blocks, position.blocks + 1)),
            )
            self._db.executemany(
                "INSERT INTO cosignatures VALUES (?, ?, ?, ?, ?)",
                (
                    (n, c.block, c.site, c.time, c.signature)
                    for n, c in enumerate(page.cosignatures, position.cosignatures)
                ),
            )

    def read(self, position: ReadRequest | None = None, *, paged: bool = False) -> Page:
        """What follows `position`: all of it, or about as much as fits one message."""
        start = position or ReadRequest()
        page = Page()
        room = _PAGE_BYTES if paged else float("inf")

        def rows(query: str, skip: int) -> Iterator[tuple[Any, ...]]:
            nonlocal room
            with closing(self._db.execute(query, (min(skip, 2**62),))) as cursor:
                for row in cursor:
                    if room <= 0:
                        page.more = True
                        return
                    room -= 256 + len(row[-1])
                    yield row

        with self._transaction():
            for (entry,) in rows(
                "SELECT CAST(entry AS BLOB) FROM entries WHERE position >= ? ORDER BY position", start.entries
            ):
                page.entries.append(entry)
            query = "SELECT text, signature, leaves FROM blocks WHERE number > ? ORDER BY number"
            for text, signature, leaves in rows(query, start.blocks):
                page.blocks.append(Block(text=text, signature=signature, leaves=leaves))
            query = "SELECT block, site, time, signature FROM cosignatures WHERE position >= ? ORDER BY position"
            for block, site, time, signature in rows(query, start.cosignatures):
                page.cosignatures.append(Cosignature(block=block, site=site, time=time, signature=signature))
        return page

    def export(self) -> bytes:
        """The log as the bytes of one file, which opens from a read-only folder too."""
        with self._explained(), closing(sqlite3.connect(":memory:")) as copy:
            self._db.backup(copy)
            image = bytearray(copy.serialize())
        image[18:20] = b"\x01\x01"  # the header's two flags for a write-ahead log, as SQLite's manual has it
        return bytes(image)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._explained(), self._db:
            self._db.execute("BEGIN")
            yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")):
                remedy = "Check the folder's permissions and free space, and run the command again."
                raise BractError(f"Cannot use {self.path}: {error}.", remedy) from None
            raise self._damaged(error) from None
        except (sqlite3.Error, TypeError, ValueError) as error:  # a column can hold a value of any type
            raise self._damaged(error) from None

    def _damaged(self, error: Exception) -> BractError:
        return BractError(f"Cannot use {self.path}: {error}.", _REPLACE)
