"""Buying a tree. What a purchase cannot work out again is on disk first, so the same command resumes it."""

import logging
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..clients.memory import Memory
from ..crypto.counts import SecretKey, generate_pair
from ..proto import files
from ..proto.charter import sha256
from ..proto.contract import Deal
from ..proto.errors import BractError, Refused, listed
from ..proto.schema import suggest
from ..proto.trades import MOST_CLASSES, MOST_PROVIDERS, Appraisal, Commitment, Disclosure, Purchase, Query
from ..tasks.training import class_key, class_names
from . import parcels
from .appraisal import Evaluation
from .grower import Criterion, Grower, grow
from .model import Brief, Model
from .questions import answers_of, questions_of
from .reader import Reader
from .sheet import Sheet
from .tally import Level, Tally, Whole
from .trader import Trader

_MARGIN = 1.5
"""A provider's share of a node varies, so a safe child has that many times the rows that its limit needs."""
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Wish:
    own: Sheet
    test: Sheet
    providers: Sequence[str]
    """With none named, all whose policy allows it."""
    trees: int
    criterion: Criterion

    @property
    def digest(self) -> bytes:
        hashes = [sha256(sheet.path.read_bytes()) for sheet in (self.own, self.test)]
        asked = [hashes, self.own.target, sorted(self.providers), self.trees, self.criterion]
        return sha256(repr(asked).encode()).encode()

    def evaluation(self, brief: Brief) -> Evaluation:
        return Evaluation(answers_of(self.test, brief.questions), self.test.numbered(brief.classes))


@dataclass(frozen=True)
class Bought:
    deal: Deal
    model: Model
    evaluation: Evaluation
    appraisal: Appraisal


class Requestor:
    def __init__(self, trader: Trader, folder: Path, wish: Wish) -> None:
        self._trader, self._wish, self._memory = trader, wish, Memory(folder / "memory")
        self._model = folder / "memory" / "bought.safetensors"

    def buy(self) -> Bought:
        """Until `forget`, the same wish gives the same purchase, and pays nothing again."""
        trader = self._trader
        trader.wait()
        digest = self._wish.digest
        deal, brief, evaluation = self._resume(digest) or self._open(digest)
        kept, name = self._memory["purchase"], deal.purchase.purchase
        try:
            if not self._has_grown(deal):
                self._grow(deal, brief, evaluation)
            found = self._memory["appraisal"]
            if not deal.commitment:
                trader.ledger.append(
                    Commitment(purchase=name, before=sha256(found["before"]), after=sha256(found["after"]))
                )
            if not deal.disclosure:
                shown = parcels.pack(
                    before=found["before"], after=found["after"], evaluation=evaluation.to_bytes(kept["salt"])
                )
                trader.ledger.append(Disclosure(purchase=name, sealed=trader.send(deal, shown)))
            if trader.name not in deal.appraisals:
                trader.ledger.append(Appraisal.model_validate_json(found["record"]))
        except Refused as refusal:
            trader.ledger.sync()
            if trader.name not in deal.lapsed:
                raise BractError(f"The purchase cannot go on: {refusal}.", "Run the command again.") from None
            if not self._has_grown(deal):
                self.forget()
                raise BractError(
                    f"{trader.name} let the deadline pass, so the purchase has ended, and paid the prices alone.",
                    "Run the command again for a new one.",
                ) from None
        trader.wait(lambda: deal.settlement)
        appraisal = Appraisal.model_validate_json(self._memory["appraisal"]["record"])
        return Bought(deal, Model.read(self._model), evaluation, appraisal)

    def forget(self) -> None:
        self._memory["purchase"] = {}

    def _has_grown(self, deal: Deal) -> bool:
        return self._memory["appraisal"].get("purchase") == deal.purchase.purchase.encode()

    def _resume(self, digest: bytes) -> tuple[Deal, Brief, Evaluation] | None:
        """The last purchase, if it was for this wish."""
        trader, kept = self._trader, self._memory["purchase"]
        if deal := trader.contract.deals.get(kept.get("name", b"").decode()):
            if kept["wish"] == digest:
                _logger.info("Carrying on with purchase %.12s.", deal.purchase.purchase)
                brief = Brief.model_validate_json(kept["brief"])
                return deal, brief, self._wish.evaluation(brief)
            if not deal.settlement:
                raise BractError(
                    f"{trader.name} has a purchase open with other files or options: "
                    f"--trees {deal.purchase.trees}, from {listed(deal.listings)}.",
                    "Run that command again to finish it, or wait until its deadline has passed.",
                )
        return None

    def _open(self, digest: bytes) -> tuple[Deal, Brief, Evaluation]:
        trader, wish = self._trader, self._wish
        listings = {name: trader.contract.listings[name] for name in self._chosen()}
        brief = self._brief([name for each in listings.values() for name in each.table.classes])
        name, salt, (secret, public) = secrets.token_hex(32), secrets.token_bytes(32), generate_pair()
        evaluation = wish.evaluation(brief)
        purchase = Purchase(
            purchase=name,
            listings={provider: each.digest for provider, each in listings.items()},
            table=wish.own.schema.model_copy(
                update={"classes": class_names([*wish.own.schema.classes, *wish.test.schema.classes])}
            ),
            trees=wish.trees,
            key=sha256(public),
            evaluation=sha256(evaluation.to_bytes(salt)),
        )
        kept = {"name": name.encode(), "wish": digest, "brief": brief.model_dump_json().encode()}
        try:
            trader.contract.draft(trader.name, purchase, trader.log.charter)
            self._memory["purchase"] = {**kept, "salt": salt, "secret": secret, "public": public}
            trader.ledger.append(purchase)
        except Refused as refusal:
            raise BractError(f"Nothing was bought or paid: {refusal.cause}.", refusal.remedy) from None
        return trader.contract.deals[name], brief, evaluation

    def _chosen(self) -> list[str]:
        trader = self._trader
        offered = [
            name for name in trader.contract.listings if name != trader.name and name in trader.log.charter.members
        ]
        if not offered:
            raise BractError("No other member offers a data set.", "Wait until one runs `bract market offer`.")
        for name in (name for name in self._wish.providers if name not in offered):
            raise BractError(f"{name!r:.70} offers no data set.", suggest(name, offered))
        refusals = {
            name: trader.contract.listings[name].policy.refuses(trader.name, self._wish.trees) for name in offered
        }
        willing = [name for name in offered if not refusals[name]]
        for name in (name for name in offered if refusals[name] and willing and not self._wish.providers):
            _logger.info("Leaving out %s, since %s.", name, refusals[name])
        if len(chosen := sorted({*self._wish.providers} or willing or offered)) > MOST_PROVIDERS:
            raise BractError(f"A purchase takes {MOST_PROVIDERS} providers.", "Name some with --provider.")
        return chosen

    def _brief(self, offered: list[str]) -> Brief:
        own, test = self._wish.own, self._wish.test
        known = {class_key(name): name for name in (*class_names(offered), *test.schema.classes, *own.schema.classes)}
        if not 2 <= len(classes := [known[key] for key in sorted(known)]) <= MOST_CLASSES:
            raise BractError(
                f"The parties have {len(classes)} classes together ({listed(classes)}), not 2 to {MOST_CLASSES}.",
                "Check --target.",
            )
        questions = questions_of(own, own.numbered(classes), self._wish.trees)
        return Brief(target=own.target, classes=classes, questions=questions)

    def _grow(self, deal: Deal, brief: Brief, evaluation: Evaluation) -> None:
        """Deterministic, so that it comes to the queries that are on the ledger already."""
        trader, wish, classes = self._trader, self._wish, len(brief.classes)
        answers, labels = answers_of(wish.own, brief.questions), wish.own.numbered(brief.classes)
        listed_rows = sum(each.rows for each in deal.listings.values())
        limits = sum(each.policy.fewest_rows for each in deal.listings.values())
        safe = _MARGIN * limits * (1 + len(labels) / listed_rows)
        grower = Grower(wish.trees, len(brief.questions), classes, wish.criterion, safe)
        own = Tally(answers, labels, classes, wish.trees)
        reader = Reader(trader, deal, SecretKey(self._memory["purchase"]["secret"]), classes)
        if not deal.queries:
            trader.put(deal, self._memory["purchase"]["public"])
        while level := grower.level:
            number = len(grower.levels) - 1
            most = grower.counts[level.wanted].max(axis=1) if number else np.full(wish.trees, listed_rows)
            widths = np.frexp(most.clip(max=listed_rows))[1].astype(np.int64)
            if number == len(deal.queries):
                self._ask(deal, number, level, widths, brief)
            totals, yes = own.count(level)
            trader.wait(lambda: number < len(deal.queries) - 1 or trader.name in (*deal.awaited, *deal.lapsed))  # noqa: B023
            reader.add(deal.replies[number], widths, totals, yes)
            grower.take(totals, yes)
        before, _ = grow(answers, labels, classes, wish.trees, wish.criterion).forest()
        after, counts = grower.forest()
        record = evaluation.appraise(deal.purchase.purchase, before, after, grower.levels, reader.totals)
        files.write(self._model, Model(brief, after, counts).to_bytes(), secret=True)
        self._memory["appraisal"] = {
            "purchase": record.purchase.encode(),
            "record": record.model_dump_json().encode(),
            "before": parcels.pack(**before.arrays),
            "after": parcels.pack(**after.arrays),
        }

    def _ask(self, deal: Deal, number: int, level: Level, widths: Whole, brief: Brief) -> None:
        told = b"" if number else brief.model_dump_json().encode()
        query = parcels.pack(
            parents=level.parents, questions=level.questions, wanted=level.wanted, widths=widths, brief=told
        )
        self._trader.ledger.append(
            Query(purchase=deal.purchase.purchase, level=number, sealed=self._trader.send(deal, query))
        )
