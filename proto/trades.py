"""The records of a data market, in the order of a purchase. Each is of one of two streams: sharing or payments."""

from typing import ClassVar, Literal

from pydantic import Field

from .charter import Digest, sha256
from .config import Count, SiteName
from .errors import listed
from .schema import Frozen, Tally, Text

MOST_COLUMNS, MOST_CLASSES, MOST_TREES, MOST_PROVIDERS, MOST_LEVELS = 4096, 100, 200, 50, 100
MOST_ROWS = 2**27 - 1
"""Of a purchase's providers together."""


class Schema(Frozen):
    columns: dict[Text, Literal["number", "text", "empty"]] = Field(min_length=1, max_length=MOST_COLUMNS)
    target: Text
    classes: list[Text] = Field(min_length=1, max_length=MOST_CLASSES)

    def differences(self, other: "Schema") -> list[str]:
        """What keeps `other`'s rows from standing beside these. Names are compared as `column_key` gives them."""
        found = [f"its target is {other.target!r}, not {self.target!r}"] * (other.target != self.target)
        if {*map(str.casefold, self.classes)}.isdisjoint(map(str.casefold, other.classes)):
            found += [f"none of its classes ({listed(other.classes, 4)}) is among {listed(self.classes, 4)}"]
        found += [f"it lacks {name!r}" for name in self.columns if name not in other.columns]
        found += [f"it has {name!r} too" for name in other.columns if name not in self.columns]
        kinds = ((name, kind, other.columns.get(name, kind)) for name, kind in self.columns.items())
        return found + [f"its {n!r} is {b}, not {a}" for n, a, b in kinds if {a, b} == {"number", "text"}]


class Policy(Frozen):
    """Who may buy what. Each field is a rule."""

    buyers: list[SiteName] | None = None
    """Without it, any member."""
    trees: Count = Field(1, le=MOST_TREES)
    """The most in one purchase."""
    fewest_rows: Tally = 5
    """The provider refuses a split that leaves a child with fewer of its rows."""

    def refuses(self, requestor: str, trees: int) -> str | None:
        """The rule that a purchase would break, if any."""
        if self.buyers is not None and requestor not in self.buyers:
            return f"its rule `buyers` leaves {requestor} out"
        return f"its rule `trees` allows {self.trees}, not {trees}" if trees > self.trees else None


class _Trade(Frozen):
    round: Literal[0] = 0
    by_server: ClassVar[bool] = False
    stream: ClassVar[str] = "sharing"


class Listing(_Trade):
    """A member's data set, in place of any that it listed before."""

    kind: Literal["listing"] = "listing"
    table: Schema
    rows: Count = Field(le=MOST_ROWS)
    file: Digest
    price: Tally
    policy: Policy
    number: Tally
    """How many listings and withdrawals the member has signed before, since the ledger takes no entry twice."""

    @property
    def digest(self) -> str:
        return sha256(self.model_dump_json(exclude={"number"}).encode())


class Withdrawal(_Trade):
    kind: Literal["withdrawal"] = "withdrawal"
    number: Tally


class _OfPurchase(_Trade):
    purchase: Digest


class Purchase(_OfPurchase):
    """It puts the prices and the largest possible bonus in escrow."""

    kind: Literal["purchase"] = "purchase"
    stream = "payments"
    listings: dict[SiteName, Digest] = Field(min_length=1, max_length=MOST_PROVIDERS)
    table: Schema
    trees: Count = Field(le=MOST_TREES)
    key: Digest
    """The requestor's public CKKS key."""
    evaluation: Digest


class Query(_OfPurchase):
    """A level of the trees, sealed to each provider."""

    kind: Literal["query"] = "query"
    level: Tally = Field(lt=MOST_LEVELS)
    sealed: dict[SiteName, Digest]


class Reply(_OfPurchase):
    """The ciphertexts of each node's class counts, and of those by question."""

    kind: Literal["reply"] = "reply"
    level: Tally
    totals: Digest
    counts: Digest


class Objection(_OfPurchase):
    """A provider will answer no more, since the requestor has asked or shown what the protocol does not allow."""

    kind: Literal["objection"] = "objection"
    reason: Text


class Commitment(_OfPurchase):
    """The hashes of the requestor's model without the bought counts, and with them."""

    kind: Literal["commitment"] = "commitment"
    before: Digest
    after: Digest


class Disclosure(_OfPurchase):
    """Those models and the evaluation set, sealed to each provider."""

    kind: Literal["disclosure"] = "disclosure"
    sealed: dict[SiteName, Digest]


class Appraisal(_OfPurchase):
    """How many evaluation rows each model gets right, and contributions: a provider's own, or else all."""

    kind: Literal["appraisal"] = "appraisal"
    stream = "payments"
    rows: Count = Field(lt=2**40)
    before: Tally
    after: Tally
    contributions: dict[SiteName, Tally]


class Lapse(_OfPurchase):
    """A party has let the deadline pass, by the server's clock."""

    kind: Literal["lapse"] = "lapse"
    stream, by_server = "payments", True
    party: SiteName


class Settlement(_OfPurchase):
    """It closes a block."""

    kind: Literal["settlement"] = "settlement"
    stream, by_server = "payments", True
    fees: dict[SiteName, Tally]
    bonuses: dict[SiteName, Tally]
    refund: Tally

    @property
    def payments(self) -> dict[str, int]:
        return {provider: fee + self.bonuses[provider] for provider, fee in self.fees.items()}


Step = Query | Reply | Objection | Commitment | Disclosure | Appraisal | Lapse | Settlement
Trade = Listing | Withdrawal | Purchase | Step
