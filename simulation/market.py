"""`simulate_market`: one purchase on this machine, with the real ledger, server and providers as processes."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import federation
from ..ledger import store as stores
from ..proto import charter as charters
from ..proto import files
from ..proto.config import LEDGER, SERVER, Market
from ..proto.errors import BractError
from ..proto.files import PathLike
from ..proto.ports import reserve
from ..proto.schema import validate
from .workspace import Workspace

if TYPE_CHECKING:
    from ..market.trader import Trader
    from ..report.purchase import Receipt

_HOST = "127.0.0.1"


def simulate_market(
    requestor: PathLike,
    providers: Sequence[PathLike],
    *,
    test: PathLike,
    target: str,
    out: PathLike | None = None,
    trees: int = 1,
    criterion: str = "id3",
    price: int = 100,
    fewest_rows: int = 5,
    terms: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> "tuple[Path, Receipt]":
    """Each party is named after its file. `terms` are those of `[market]`, and `settings` say how files are read."""
    if not providers:
        raise BractError("There is no provider.", "Give each one's file with --provider.")
    buyer, *sellers = names = _names([requestor, *providers])
    market = validate(Market, terms or {}, where="market")
    with ExitStack() as stack:
        stack.callback((workspace := Workspace.new()).remove)
        accepted = _found(workspace, names, market)
        common = {"target": target, "settings": dict(settings or {}), **accepted}
        offered = {**common, "price": price, "policy": {"trees": trees, "fewest_rows": fewest_rows}}
        calls: dict[str, Any] = {LEDGER: {}, SERVER: {}}
        calls |= {name: {**offered, "data": os.fspath(path)} for name, path in zip(sellers, providers, strict=True)}
        parties = {name: stack.enter_context(_started(workspace, name, call)) for name, call in calls.items()}

        def watch() -> None:
            for name, party in parties.items():
                if party.poll() is not None:
                    raise workspace.failure(name) or BractError(f"The process of {name} ended.", "See above for why.")

        def await_listings(trader: "Trader") -> None:
            trader.watch = watch
            trader.wait(lambda: len(trader.contract.listings) == len(sellers))

        from ..audit import audit  # these import while the others start
        from ..federation.market import buy

        wish: dict[str, Any] = {"data": requestor, "test": test, "out": out, "trees": trees, "criterion": criterion}
        folder, receipt = buy(workspace.folder(buyer), before=await_listings, **common | wish)
        with closing(stores.Store(workspace.root / LEDGER, writable=True)) as ledger:
            while len(ledger.read().cosignatures) < len(names):
                watch()
                time.sleep(0.05)
            files.write(folder / stores.FILE, ledger.export())
    audit(folder)
    return folder, receipt


def _names(paths: Sequence[PathLike]) -> list[str]:
    names: list[str] = []
    for path in paths:
        stem = re.sub(r"[^\w.-]+", "-", Path(Path(path).name.removesuffix(".gz")).stem).lstrip("_.-")[:55] or "party"
        taken = {name.casefold() for name in (SERVER, LEDGER, *names)}
        names.append(next(name for n in count(1) if (name := f"{stem}-{n}" if n > 1 else stem).casefold() not in taken))
    return names


def _found(workspace: Workspace, names: list[str], market: Market) -> dict[str, Any]:
    """Make the hub and the members. Returns the arguments by which they accept the charter."""
    root = workspace.root
    terms = "".join(f"{key} = {value}\n" for key, value in market)
    (root / "market.toml").write_text(f"[market]\n{terms}", encoding="utf-8")
    while True:  # the ledger takes the port after the server's
        with reserve(f"{_HOST}:0") as first, suppress(BractError):
            reserve(f"{_HOST}:{(port := first.getsockname()[1]) + 1}").close()
            break
    federation.init(root, host=_HOST, config=root / "market.toml", port=port)
    for name in names:
        federation.enroll(workspace.folder(name), name=name)
    charter = federation.admit(root, [workspace.folder(name) / "request.json" for name in names])
    return {"charter": str(root / charters.FILE), "accept": charter.fingerprint}


@contextmanager
def _started(workspace: Workspace, name: str, call: Mapping[str, Any]) -> Iterator["subprocess.Popen[bytes]"]:
    command = [sys.executable, "-P", "-m", f"{__package__}.market_party", str(workspace.root), name, json.dumps(call)]
    quiet = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "GRPC_VERBOSITY": "NONE"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=quiet | os.environ, start_new_session=True) as party:
        try:
            yield party
        finally:
            party.kill()
