"""A member's commands in a data market."""

import logging
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from pydantic import Field

from ..clients import acceptance
from ..clients.memory import Memory
from ..crypto.identity import Identity
from ..ledger import store as stores
from ..market.grower import Criterion
from ..market.provider import provide
from ..market.requestor import Requestor, Wish
from ..market.sheet import Sheet
from ..market.trader import Trader
from ..proto import files
from ..proto.claim import claimed
from ..proto.config import Count
from ..proto.contract import Contract
from ..proto.errors import BractError, listed
from ..proto.files import PathLike
from ..proto.schema import Options, Tally, suggest, validate
from ..proto.trades import MOST_TREES, Listing, Policy
from ..report import purchase as report
from ..report.folder import SUMMARY
from ..report.purchase import Receipt
from ..tasks.training import TableOptions
from .agreement import Confirm, agreed
from .folders import ENROLL, occupied, require_keys

_logger = logging.getLogger(__name__)


class _Asked(Options):
    price: Tally = 0
    trees: Count = Field(1, le=MOST_TREES)
    criterion: Criterion = "id3"


def offer(
    folder: PathLike,
    *,
    data: PathLike,
    target: str,
    price: int = 100,
    policy: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    charter: PathLike | None = None,
    accept: str | None = None,
    confirm: Confirm | None = None,
) -> None:
    """List the table `data`, and answer purchases until the process is ended.

    `policy` may have `buyers`, `trees` and `fewest_rows`. `settings` say how the file is read, such as
    `{"decimal": ","}`.
    """
    price, rules = validate(_Asked, {"price": price}).price, validate(Policy, policy or {}, where="policy")
    with _trading(Path(folder), charter, accept, confirm) as trader:
        sheet = Sheet.read(Path(data), target, validate(TableOptions, settings or {}))
        if len(sheet.labels) < rules.fewest_rows:
            raise BractError(
                f"{data} has {len(sheet.labels)} rows with a label, and the policy answers for no fewer than "
                f"{rules.fewest_rows}.",
                "Give more rows, or lower --fewest-rows.",
            )
        for name in {*(rules.buyers or ())} - trader.log.charter.members.keys():
            _logger.warning("The buyer %s is not a member. %s", name, suggest(name, trader.log.charter.members))
        provide(trader, sheet, price, rules)


def buy(
    folder: PathLike,
    *,
    data: PathLike,
    test: PathLike,
    target: str,
    out: PathLike | None = None,
    providers: Sequence[str] = (),
    trees: int = 1,
    criterion: str = "id3",
    settings: Mapping[str, Any] | None = None,
    charter: PathLike | None = None,
    accept: str | None = None,
    confirm: Confirm | None = None,
    before: Callable[[Trader], object] = bool,
) -> tuple[Path, Receipt]:
    """Grow trees on `data` and the providers' counts, pay by the gain on `test`, and leave the result in `out`.

    Without `providers`, it buys from all. After an interruption the same call carries on, and pays nothing twice.
    `before` is called once the files are read.
    """
    began, asked = time.monotonic(), validate(_Asked, {"trees": trees, "criterion": criterion})
    options = validate(TableOptions, settings or {})
    with _trading(Path(folder), charter, accept, confirm) as trader:
        with _destination(Path(folder), out) as place:
            own = Sheet.read(Path(data), target, options)
            texts = [name for name, values in own.columns.items() if values.dtype == object]
            held = Sheet.read(Path(test), target, options, texts=texts)
            if differences := own.schema.differences(held.schema):
                raise BractError(f"{test} does not match {data}: {listed(differences)}.", "Correct them.")
            if Path(data).samefile(test):
                raise BractError("The test file is the requestor's own.", "Hold rows back, and give those with --test.")
            before(trader)
            requestor = Requestor(trader, Path(folder), Wish(own, held, providers, asked.trees, asked.criterion))
            bought = requestor.buy()
            report.write(place, receipt := Receipt.of(bought, time.monotonic() - began), bought.model)
        requestor.forget()  # last, so that no interruption leads to a second purchase
        return place, receipt


def listings(
    folder: PathLike, *, charter: PathLike | None = None, accept: str | None = None, confirm: Confirm | None = None
) -> dict[str, Listing]:
    """What each member offers."""
    contract, members = _look(Path(folder), charter, accept, confirm)
    return {name: contract.listings[name] for name in members if name in contract.listings}


def balances(
    folder: PathLike, *, charter: PathLike | None = None, accept: str | None = None, confirm: Confirm | None = None
) -> dict[str, tuple[int, int]]:
    """Each member's credits: those that it can spend, and those in escrow."""
    contract, members = _look(Path(folder), charter, accept, confirm)
    return {name: (contract.balance(name), contract.in_escrow(name)) for name in members}


@contextmanager
def _destination(folder: Path, out: PathLike | None) -> Iterator[Path]:
    """A purchase that was killed may have its folder back."""
    memory = Memory(folder / "memory")
    left = {Path(os.fsdecode(each)) for each in memory["out"].values()}

    def remember(paths: set[Path]) -> None:
        memory["out"] = {str(number): os.fsencode(path) for number, path in enumerate(paths)}

    with claimed(out, SUMMARY, prefix="market-", left=left) as place:
        remember({place.absolute(), *(path for path in left if path.exists())})
        yield place
        remember(left - {place.absolute()})


@contextmanager
def _trading(folder: Path, charter: PathLike | None, accept: str | None, confirm: Confirm | None) -> Iterator[Trader]:
    with occupied(folder, remedy=ENROLL) as identity:
        given = agreed(folder, identity, charter, accept, confirm)
        with closing(Trader(folder, given)) as trader:
            acceptance.accept(folder, given)
            yield trader


def _look(
    folder: Path, charter: PathLike | None, accept: str | None, confirm: Confirm | None
) -> tuple[Contract, list[str]]:
    """On a copy of the member's copy, since its `offer` may be running. It signs any consent that is due."""
    require_keys(folder, ENROLL)
    given = agreed(folder, Identity.read(folder), charter, accept, confirm)
    with tempfile.TemporaryDirectory() as temporary:
        if (folder / stores.FILE).exists():
            with closing(stores.Store(folder, writable=False)) as store:
                files.write(Path(temporary, stores.FILE), store.export())
        with closing(Trader(folder, given, Path(temporary))) as trader:
            acceptance.accept(folder, given)
            trader.wait()
            return trader.contract, [*trader.log.charter.members]
