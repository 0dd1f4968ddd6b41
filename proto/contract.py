"""Paper 4's smart contract: every listing, escrow and balance, as a pure function of the ledger.

The ledger's service, each member and the audit all take in a market's records through it.
"""

from collections import Counter
from dataclasses import dataclass, field

from .charter import Charter
from .config import Market
from .errors import Refused, listed
from .trades import (
    MOST_ROWS,
    Appraisal,
    Commitment,
    Disclosure,
    Lapse,
    Listing,
    Objection,
    Purchase,
    Query,
    Reply,
    Settlement,
    Step,
    Trade,
    Withdrawal,
)


@dataclass
class Deal:
    """One purchase, as far as it has come."""

    requestor: str
    purchase: Purchase
    listings: dict[str, Listing]
    terms: Market
    queries: list[Query] = field(default_factory=list)
    replies: list[dict[str, Reply]] = field(default_factory=list)
    objections: dict[str, Objection] = field(default_factory=dict)
    commitment: Commitment | None = None
    disclosure: Disclosure | None = None
    appraisals: dict[str, Appraisal] = field(default_factory=dict)
    lapsed: list[str] = field(default_factory=list)
    settlement: Settlement | None = None
    steps: int = 0

    @property
    def escrow(self) -> int:
        return sum(listing.price for listing in self.listings.values()) + 100 * self.terms.bonus

    @property
    def providers(self) -> list[str]:
        """Those that still take part."""
        return [name for name in self.listings if name not in self.lapsed and name not in self.objections]

    @property
    def awaited(self) -> list[str]:
        """Whose turn it is. If nobody's, it is to be settled."""
        if self.requestor in self.lapsed or self.settlement:
            return []
        if self.disclosure:
            return [name for name in (self.requestor, *self.providers) if name not in self.appraisals]
        return [name for last in self.replies[-1:] for name in self.providers if name not in last] or [self.requestor]

    def agrees(self, provider: str) -> bool:
        """Whether the provider and the requestor have signed the same figures."""
        own, asked = self.appraisals.get(provider), self.appraisals.get(self.requestor)
        share = {provider: asked.contributions.get(provider)} if asked else None
        return bool(asked and own == asked.model_copy(update={"contributions": share}))

    def due(self) -> Settlement:
        """Table 1: the price, and past the threshold a bonus by the gain. A dispute pays the price alone."""
        heard = {name for replies in self.replies for name in replies}
        fees = {name: each.price * (name in heard and name not in self.lapsed) for name, each in self.listings.items()}
        bonuses = dict.fromkeys(fees, 0)
        if (found := self.appraisals.get(self.requestor)) and (whole := sum(found.contributions.values())):
            gain = 100 * (found.after - found.before)
            for name in filter(self.agrees, fees) if gain > self.terms.threshold * found.rows else ():
                bonuses[name] = self.terms.bonus * gain * found.contributions[name] // (found.rows * whole)
        refund = self.escrow - sum(fees.values()) - sum(bonuses.values())
        return Settlement(purchase=self.purchase.purchase, fees=fees, bonuses=bonuses, refund=refund)

    def add(self, author: str, record: Step) -> None:
        """Take in a step, or raise `Refused` and change nothing."""
        asks = author == self.requestor and self.awaited == [author] and not self.disclosure
        gives = author != self.requestor and author in self.awaited
        match record:
            case Query() if asks and not self.commitment and record.level == len(self.queries):
                self._require_all(record.sealed)
                self.queries.append(record)
                self.replies.append({})
            case Reply() if gives and not self.disclosure and record.level == len(self.queries) - 1:
                self.replies[-1][author] = record
            case Objection() if gives:
                self.objections[author] = record
            case Commitment() if asks and not self.commitment:
                self.commitment = record
            case Disclosure() if asks and self.commitment:
                self._require_all(record.sealed)
                self.disclosure = record
            case Appraisal() if self.disclosure and author in self.awaited:
                if max(record.before, record.after) > record.rows or record.contributions.keys() - self.listings:
                    raise Refused("the appraisal's figures are impossible")
                self.appraisals[author] = record
            case Lapse() if record.party in self.awaited:
                self.lapsed.append(record.party)
            case Settlement() if not (self.awaited or self.settlement):
                if record != (due := self.due()):
                    raise Refused(f"the server records {record!r}, but the contract gives {due!r}")
                self.settlement = record
            case _:
                raise Refused(f"{author} may not sign a record of kind {record.kind} now")
        self.steps += 1

    def _require_all(self, sealed: dict[str, str]) -> None:
        if sealed.keys() != {*self.providers}:
            raise Refused("it is not sealed to exactly the providers")


class Contract:
    def __init__(self, terms: Market) -> None:
        self.terms = terms
        self.listings: dict[str, Listing] = {}
        self.deals: dict[str, Deal] = {}
        self.open: dict[str, Deal] = {}
        """Those that are not settled."""
        self.announcements: Counter[str] = Counter()
        """How many listings and withdrawals each member has signed."""
        self.streams: Counter[str] = Counter()
        self._earned: Counter[str] = Counter()

    def balance(self, member: str) -> int:
        """What it can spend."""
        return self.terms.credits + self._earned[member]

    def in_escrow(self, member: str) -> int:
        return sum(deal.escrow for deal in self.open.values() if deal.requestor == member)

    def add(self, author: str, record: Trade, charter: Charter) -> None:
        """Take in a record, or raise `Refused` and change nothing."""
        match record:
            case Listing() | Withdrawal():
                if record.number != self.announcements[author]:
                    raise Refused(f"{author} may not sign a record of kind {record.kind} now")
                self.announcements[author] += 1
                self.listings.pop(author, None)
                self.listings |= {author: record} if isinstance(record, Listing) else {}
            case Purchase():
                self.open[record.purchase] = self.deals[record.purchase] = deal = self.draft(author, record, charter)
                self._earned[author] -= deal.escrow
            case _:
                if record.purchase not in self.open:
                    raise Refused("that purchase is not open")
                self.open[record.purchase].add(author, record)
                if isinstance(record, Settlement):
                    self._earned.update({self.open.pop(record.purchase).requestor: record.refund, **record.payments})
        self.streams[record.stream] += 1

    def draft(self, requestor: str, purchase: Purchase, charter: Charter) -> Deal:
        """The deal that a purchase would open, or `Refused`."""
        if purchase.purchase in self.deals:
            raise Refused("that purchase has been made already")
        for name, digest in purchase.listings.items():
            listing = self.listings.get(name)
            if not listing or listing.digest != digest or name == requestor or name not in charter.members:
                raise Refused(f"{name} does not offer that data set to {requestor}", "See `bract market list`.")
            _check_listing(name, listing, requestor, purchase)
        deal = Deal(requestor, purchase, {name: self.listings[name] for name in purchase.listings}, self.terms)
        if sum(listing.rows for listing in deal.listings.values()) > MOST_ROWS:
            raise Refused(f"the providers have over {MOST_ROWS:,} rows together", "Buy from fewer.")
        if deal.escrow > self.balance(requestor):
            raise Refused(
                f"it needs {deal.escrow:,} credits in escrow, and {requestor} has {self.balance(requestor):,}",
                "Buy from fewer providers, or sell data first. See also the terms market.credits and market.bonus.",
            )
        return deal


def _check_listing(name: str, listing: Listing, requestor: str, purchase: Purchase) -> None:
    if objection := listing.policy.refuses(requestor, purchase.trees):
        raise Refused(f"the policy of {name} refuses: {objection}", "Name other providers with --provider.")
    if differences := purchase.table.differences(listing.table):
        raise Refused(
            f"the table of {name} does not match that of {requestor}: {listed(differences)}",
            "Give the files the same columns, and the classes the same names.",
        )
