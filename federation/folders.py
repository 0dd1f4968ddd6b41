"""A party's own folder. A site's is the one that its operator names; the hub has one inside it for each service."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..crypto import identity as identities
from ..crypto.identity import Identity
from ..ledger import store as stores
from ..ledger.entries import charter_in
from ..ledger.log import Log
from ..proto.config import LEDGER, SERVER
from ..proto.errors import BractError

ENROLL = "Give the folder that `bract enroll` made."
INIT = "Give the folder that `bract init` made."


def has_keys(folder: Path) -> bool:
    return os.path.isfile(folder / identities.FILE)  # noqa: PTH113, since it raises nothing in another's folder


def require_keys(folder: Path, remedy: str) -> None:
    if not has_keys(folder):
        raise BractError(f"{folder} holds no keys that you can read.", remedy)


def make_keys(folder: Path, name: str) -> Identity:
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise BractError(f"Cannot make the folder {folder}: {error.strerror}.", "Choose another.") from None
    if (identity := Identity.ensure(folder, name)).name != name:
        raise BractError(f"{folder} holds the keys of {identity.name}.", "Give that name, or use a new folder.")
    return identity


def parties_in(folder: Path) -> list[Path]:
    """The folders with keys: a site's own, or a hub's."""
    if found := [each for each in (folder, folder / SERVER, folder / LEDGER) if has_keys(each)]:
        return found
    raise BractError(
        f"{folder} holds no keys that you can read.", "Give a folder made by `bract init` or `bract enroll`."
    )


@contextmanager
def occupied(folder: Path, *, remedy: str) -> Iterator[Identity]:
    """Be the one process that runs from `folder`. The lock goes when the process does, however it ends."""
    require_keys(folder, remedy)
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(folder / "lock", timeout=3, mode=0o600))
            if (folder / identities.FILE).stat().st_mode & 0o077:  # a copy can have lost its mode
                (folder / identities.FILE).chmod(0o600)
        except Timeout:
            raise BractError(f"Another process is running from {folder}.", "Stop that one first.") from None
        except OSError as error:
            raise BractError(
                f"Cannot use {folder}: {error.strerror}.", "Check the folder's owner, permissions and free space."
            ) from None
        yield Identity.read(folder)


def stored_log(folder: Path) -> Log | None:
    """The verified copy of the ledger in a site's or a hub's folder, once the run has begun."""
    found = [each for each in (folder, folder / SERVER, folder / LEDGER) if os.path.isfile(each / stores.FILE)]  # noqa: PTH113
    page = next((page for page in map(stores.read_all, found) if page.entries), None)
    if page is None:
        return None
    log = Log(charter_in(page.entries[0]))
    log.extend(page)
    return log
