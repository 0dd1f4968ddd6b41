"""The records that the server and the sites sign into the ledger, in the order of a run.

Round 0 holds what concerns the whole run. Figures in a site's records are its own claims.
"""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from .charter import Digest, sha256
from .schema import Frozen, Tally, Text
from .trades import Trade

LARGEST_CLAIM = 1e100
Amount = Annotated[float, Field(ge=0, le=LARGEST_CLAIM)]
MOST_STATISTICS = 40_000
MOST_GAIN = 24
Gains = Annotated[list[Annotated[int, Field(ge=0, le=MOST_GAIN)]], Field(max_length=100_000)]
"""By tensor, the power of 4 that makes its fixed-point step finer than the round's. Trailing zeros are left off."""
Numbers = list[Annotated[int, Field(gt=-(2**31), lt=2**31)]]


class RunRecord(Frozen):
    round: Literal[0] = 0
    by_server: ClassVar[bool] = False


class RoundRecord(Frozen):
    round: int = Field(ge=1)
    by_server: ClassVar[bool] = False


class Founding(RunRecord):
    kind: Literal["founding"] = "founding"
    by_server = True
    charter: str
    milliseconds: Tally


class Proposal(RunRecord):
    """The text of an amended charter. It replaces any earlier proposal."""

    kind: Literal["proposal"] = "proposal"
    by_server = True
    charter: str


class Consent(RunRecord):
    """A member's operator has accepted the proposed charter of this fingerprint."""

    kind: Literal["consent"] = "consent"
    charter: Digest


class Amendment(RunRecord):
    """The proposed charter is in force from here, and needs a new key."""

    kind: Literal["amendment"] = "amendment"
    by_server = True
    charter: Digest


class Dealing(RunRecord):
    """The server drops the key, or gives up waiting for it, and names who makes the next."""

    kind: Literal["dealing"] = "dealing"
    by_server = True
    number: Tally
    dealer: Text


class Keys(RunRecord):
    """The dealer's evaluation keys, and the secret key as sealed to each member."""

    kind: Literal["keys"] = "keys"
    dealing: Tally = 0
    evaluation: Digest
    sealed: dict[Text, Digest]


class Code(RunRecord):
    """The hash of a plug-in strategy's source, from here on. Each party runs only code that it has itself."""

    kind: Literal["code"] = "code"
    by_server = True
    digest: Digest


class Statistics(RunRecord):
    """A site's ciphertext of the sums that its task scales by. It has none if it has no training examples."""

    kind: Literal["statistics"] = "statistics"
    payload: Digest | None
    count: int = Field(ge=1, le=MOST_STATISTICS)


class Census(RunRecord):
    """Whose statistics are in the sum. There is none if they are too few to hide each other."""

    kind: Literal["census"] = "census"
    by_server = True
    sites: list[Text]
    sum: Digest | None


class Ready(RunRecord):
    """A site has its data. The norm of its first update helps to set the first bound, unless offers do that."""

    kind: Literal["ready"] = "ready"
    model: Digest
    parameters: int = Field(ge=1, lt=2**40)
    norm: Amount | None
    model_bytes: Tally = 0
    gains: Gains = Field(default_factory=list)
    trains: bool = True
    width: Tally = 0
    """How many of the model's hidden units it holds, where sites differ in that. 0 is all."""
    doubt: Text | None = None
    """Why the census does not fit its data."""


class Offer(RunRecord):
    """In an asynchronous run, a site has an update for the next round that opens."""

    kind: Literal["offer"] = "offer"
    base: Tally
    """How many rounds had closed when it began to train."""
    passes: Tally
    milliseconds: Tally
    """How long those took."""
    moved: Amount
    """How far its reputation has moved (paper 3, eq 11)."""
    norm: Amount | None
    gains: Gains = Field(default_factory=list)
    repeat: Tally = 0
    """How often it has offered this update before, to rounds that opened nothing."""

    def staleness(self, round: int) -> int:
        """How many rounds closed between the start of its training and that one's opening."""
        return round - 1 - self.base


class Opening(RoundRecord):
    kind: Literal["opening"] = "opening"
    by_server = True
    sites: list[Text]
    model: Digest
    parameters: int
    bound: float
    gains: Gains = Field(default_factory=list)
    takes_offers: bool = False
    """Whether the run is asynchronous. In any other, an offer means nothing."""
    refused: list[Text] = Field(default_factory=list)
    """Those who have offered an update from too old a model."""
    width: Tally = 0
    """The hidden units past this many stay out of the updates, since too few sites hold them. 0 is no limit."""


class Snapshot(RoundRecord):
    """A site that was behind has taken this model from another, sealed."""

    kind: Literal["snapshot"] = "snapshot"
    model: Digest


class Update(RoundRecord):
    """Step 1. `norm` is before clipping. With `gains`, it helps to set the next round's steps."""

    kind: Literal["update"] = "update"
    model: Digest
    payload: Digest
    norm: Amount
    examples: Tally
    gains: Gains = Field(default_factory=list)
    milliseconds: Tally = 0
    """How long it trained, where no offer says so."""
    width: Tally = 0


class Abstention(RoundRecord):
    """Step 1, from a site that has no update to give."""

    kind: Literal["abstention"] = "abstention"
    reason: Text


class Challenge(RoundRecord):
    """Step 2: the seed of the sketches, which comes after the updates that it is for."""

    kind: Literal["challenge"] = "challenge"
    by_server = True
    sites: list[Text]
    seed: Digest
    guide: Text | None = None
    """The site that also encrypts the heading: the direction from the first model to this one, which all sites know."""


class Sketch(RoundRecord):
    kind: Literal["sketch"] = "sketch"
    payload: Digest
    heading: Digest | None = None


class Intake(RoundRecord):
    """Whose updates are in the round, and the ciphertexts of their products with each other and with the heading."""

    kind: Literal["intake"] = "intake"
    by_server = True
    sites: list[Text]
    left_out: dict[Text, Text]
    check_seed: Digest | None
    products: Digest | None
    progress: Digest | None = None
    milliseconds: dict[Text, Tally] = Field(default_factory=dict)
    """In an asynchronous run, how long each update took to come once the server had asked for it."""


class Answer(RoundRecord):
    """Step 3: the hash of the inner products as this site decrypted them."""

    kind: Literal["answer"] = "answer"
    products: Digest
    progress: Digest | None = None
    """That of the products with the heading, if this site's own came out right."""

    @staticmethod
    def digest(products: list[int]) -> str:
        return sha256(",".join(map(str, products)).encode())


class Scores(RoundRecord):
    """Step 3 under open scoring: the error of each site's model on this site's validation data."""

    kind: Literal["scores"] = "scores"
    errors: dict[Text, Amount]


class Weighing(RoundRecord):
    """Step 4. `quality` is the strategy's word and `weights` the round's; without any, nothing is opened."""

    kind: Literal["weighing"] = "weighing"
    by_server = True
    products: Numbers | None
    progress: Numbers | None = None
    unfit: list[Text]
    quality: dict[Text, float]
    weights: dict[Text, int]
    sum: Digest | None

    @property
    def shares(self) -> dict[str, float]:
        total = sum(self.weights.values()) or 1
        return {site: weight / total for site, weight in self.weights.items()}


class Vote(RoundRecord):
    """Step 5. `model` is the one that the sum leads to; it is absent if the sum failed the norm check."""

    kind: Literal["vote"] = "vote"
    accept: bool
    model: Digest | None
    error_before: Amount | None
    error_after: Amount | None
    figure: float | None = Field(None, ge=-LARGEST_CLAIM, le=LARGEST_CLAIM)
    """That model's figure for the gate, on the site's validation data."""


class Probe(RoundRecord):
    """After a failed check: the ciphertext of random projections of each update."""

    kind: Literal["probe"] = "probe"
    by_server = True
    seed: Digest
    projections: Digest


class Finding(RoundRecord):
    kind: Literal["finding"] = "finding"
    oversized: list[Text]


class Outcome(RoundRecord):
    """Step 6. It closes a block. `model` is the one that the next round starts from."""

    kind: Literal["outcome"] = "outcome"
    by_server = True
    verdict: Literal["accepted", "vetoed", "unopened"]
    cause: Literal["worse", "norm", "products", "disagreement", "too-few", "width"] | None
    model: Digest
    banned: list[Text]
    resting: list[Text] = Field(default_factory=list)
    """In an asynchronous run, those who are not selected to train now."""
    passed: bool = False
    """Whether the model passed the gate, which ends the run."""
    bytes_up: Tally = 0
    bytes_down: Tally = 0

    @property
    def reason(self) -> str:
        return {
            None: "",
            "worse": "the model got worse on the sites' validation data",
            "norm": "the sum was not as long as the updates' bound and inner products imply",
            "products": "the inner products were impossible",
            "disagreement": "the sites did not agree on what they decrypted",
            "too-few": "too few trusted sites had an update to hide each other in a sum",
            "width": "too few trusted sites held the widest hidden units, which the next rounds leave out",
        }[self.cause]


class Result(RunRecord):
    """The last model's figures on a site's test data."""

    kind: Literal["result"] = "result"
    model: Digest
    metrics: dict[Annotated[str, Field(pattern=r"^\w{1,32}$")], float] = Field(max_length=32)


class End(RunRecord):
    """It closes the last block."""

    kind: Literal["end"] = "end"
    by_server = True
    status: Literal["finished", "stopped"]
    model: Digest
    milliseconds: Tally | None = None
    """By the server's clock, like the founding's. The ledger's may differ."""


Record = Annotated[
    Founding | Proposal | Consent | Amendment | Dealing | Keys | Code | Statistics | Census | Ready | Offer | Opening
    | Snapshot | Update | Abstention | Challenge | Sketch | Intake | Answer | Scores | Weighing | Vote | Probe | Finding
    | Outcome | Result | End | Trade,
    Field(discriminator="kind"),
]  # fmt: skip


class Entry(Frozen):
    """A record, with who says it and in which run: the first charter's fingerprint."""

    run: Digest
    author: Text
    record: Record
    after: Digest | None = None
    """The server's entries name the root of the log that they rest on, so that no ledger can make them look wrong."""
