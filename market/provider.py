"""Selling class counts. A provider keeps nothing but its ledger: after a restart it follows the queries again."""

import logging
from contextlib import suppress

import numpy as np

from ..crypto.counts import BITS, Counts, Form, PublicKey
from ..proto.charter import sha256
from ..proto.contract import Deal
from ..proto.errors import BractError, Refused
from ..proto.trades import Appraisal, Listing, Objection, Policy, Reply, Withdrawal
from . import parcels
from .appraisal import Evaluation
from .forest import Forest
from .model import Brief
from .questions import answers_of
from .sheet import Sheet
from .tally import Level, Tally, Whole, most_wanted
from .trader import Trader

_logger = logging.getLogger(__name__)


class Sale:
    """One purchase's queries. Each must carry on from the last, so they add up to the trees that were paid for."""

    def __init__(self, trader: Trader, deal: Deal, sheet: Sheet) -> None:
        self._trader, self._deal, self._trees = trader, deal, deal.purchase.trees
        self._key = PublicKey(trader.get(deal, deal.purchase.key))
        with parcels.unpacked(trader.receive(deal, deal.queries[0].sealed), "the first query") as arrays:
            self._brief = brief = Brief.model_validate_json(arrays["brief"].tobytes())
        try:
            answers, labels = answers_of(sheet, brief.questions), sheet.numbered(brief.classes)
        except BractError:  # its words name this machine's file
            raise Refused("the questions do not fit the listed columns") from None
        if (labels < 0).any():
            raise Refused("the query leaves out a listed class")
        fewest = deal.listings[trader.name].policy.fewest_rows
        self._tally = Tally(answers, labels, len(brief.classes), self._trees, fewest)
        self._levels, self._totals = list[Level](), list[Counts]()

    def reply(self) -> Reply:
        deal = self._deal
        self._follow(len(deal.queries) - 1)
        widths, totals, yes = self._count()
        if (totals >> widths[:, None]).any():
            raise Refused("the query leaves too few bits for the counts")
        payloads = (self._key.encrypt(each, Form(widths, each[0].size)) for each in (totals, yes))
        digests = [self._trader.put(deal, payload) for payload in payloads]
        return Reply(purchase=deal.purchase.purchase, level=len(deal.queries) - 1, totals=digests[0], counts=digests[1])

    def appraise(self) -> Appraisal:
        deal, brief = self._deal, self._brief
        assert deal.disclosure and deal.commitment
        self._follow(len(deal.queries))
        with parcels.unpacked(self._trader.receive(deal, deal.disclosure.sealed), "the disclosure") as arrays:
            *models, evaluation = shown = [arrays[key].tobytes() for key in ("before", "after", "evaluation")]
        if [*map(sha256, shown)] != [deal.commitment.before, deal.commitment.after, deal.purchase.evaluation]:
            raise Refused("the models or the evaluation set are not those that were committed")
        forests = []
        for model in models:
            with parcels.unpacked(model, "a model") as arrays:
                forests.append(Forest.of(arrays, len(brief.questions), len(brief.classes)))
        own = {self._trader.name: self._totals}
        return Evaluation.parse(evaluation, brief).appraise(
            deal.purchase.purchase, forests[0], forests[1], self._levels, own
        )

    def _follow(self, levels: int) -> None:
        while len(self._levels) < levels:
            self._count()

    def _count(self) -> tuple[Whole, Counts, Counts]:
        number, total = len(self._levels), len(self._brief.questions)
        start = self._tally.size * bool(number)
        splittable = self._levels[-1].wanted if number else np.zeros(0, np.int64)
        with parcels.unpacked(self._trader.receive(self._deal, self._deal.queries[number].sealed), "a query") as arrays:
            parents = parcels.whole(arrays["parents"], 0, start)
            questions = parcels.whole(arrays["questions"], 0, total, len(parents))
            wanted = parcels.whole(arrays["wanted"], start, start + (2 * len(parents) if number else self._trees))
            widths = parcels.whole(arrays["widths"], 1, BITS + 1, len(wanted))
        if not np.isin(parents, splittable).all() or any((np.diff(each) <= 0).any() for each in (parents, wanted)):
            raise Refused("the query splits a node twice, or one that is not of the trees that were bought")
        if not 0 < len(wanted) <= most_wanted(self._trees, total, len(self._brief.classes)):
            raise Refused("the query asks for no counts, or for too many")
        if not number and len(wanted) != self._trees:
            raise Refused("the first query is not for every root")
        self._levels.append(level := Level.of(number, parents, questions, wanted, trees=self._trees, total=total))
        totals, yes = self._tally.count(level)
        self._totals.append(totals)
        return widths, totals, yes


def provide(trader: Trader, sheet: Sheet, price: int, policy: Policy) -> None:
    """List the data set, and answer purchases until the process is ended. Ctrl-C withdraws it."""
    contract, name, sales = trader.contract, trader.name, dict[str, Sale]()
    trader.wait()
    digest, number = sha256(sheet.path.read_bytes()), contract.announcements[name]
    listing = Listing(
        table=sheet.schema, rows=len(sheet.labels), file=digest, price=price, policy=policy, number=number
    )
    if name not in contract.listings or contract.listings[name].digest != listing.digest:
        trader.ledger.append(listing)
    _logger.info("%s offers %d rows for %d credits.", name, listing.rows, price)

    def due() -> list[Deal]:
        for settled in sales.keys() - contract.open.keys():
            _logger.info("Purchase %.12s paid %d credits.", settled, contract.deals[settled].due().payments[name])
            del sales[settled]
        # What it promised from another file, it cannot give from this one.
        own = (deal for deal in contract.open.values() if name in deal.providers and name in deal.awaited)
        return [deal for deal in own if deal.listings[name].file == listing.file]

    try:
        while True:
            trader.wait(due)
            for deal in due():
                _answer(trader, deal, sheet, sales)
    except KeyboardInterrupt:
        trader.ledger.offer(Withdrawal(number=contract.announcements[name]))
        raise


def _answer(trader: Trader, deal: Deal, sheet: Sheet, sales: dict[str, Sale]) -> None:
    purchase, record = deal.purchase.purchase, None
    try:
        sale = sales[purchase] = sales.get(purchase) or Sale(trader, deal, sheet)
        record = sale.appraise() if deal.disclosure else sale.reply()
    except Refused as refusal:
        _logger.warning("Purchase %.12s of %s gets no more answers: %s.", purchase, deal.requestor, refusal)
        reason = refusal.cause[:500]
    with suppress(Refused):  # it has lapsed meanwhile
        trader.ledger.append(record or Objection(purchase=purchase, reason=reason))
    trader.ledger.sync()
