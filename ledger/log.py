"""A verified log in memory. The service, each site and the audit all take in entries through it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..crypto.identity import verify
from ..proto.bract_pb2 import Block, Cosignature, Page, ReadRequest
from ..proto.charter import Charter
from ..proto.config import LEDGER, SERVER
from ..proto.errors import BractError, Refused
from ..proto.records import End, Entry, Outcome
from ..proto.trades import Settlement
from ..proto.transcript import Transcript
from .blocks import Checkpoint, origin, verify_cosignature
from .entries import charter_in, open_entry
from .merkle import Tree, leaf_hash

KEEPER = f"{LEDGER}, unless this copy has been edited"


class BrokenLedger(BractError):
    """The log does not hold. The cause names the first bad entry or block."""


@contextmanager
def blame(what: str, party: str | None = None) -> Iterator[None]:
    """Turn a refusal into the finding that the ledger is broken at `what`, through the fault of `party`."""
    try:
        yield
    except Refused as refusal:
        raise BrokenLedger(
            f"The ledger is broken at {what}: {refusal}.{f' At fault: {party}.' if party else ''}",
            "Trust nothing after that, and compare it with a site's copy.",
        ) from None


def is_ahead(one: ReadRequest, other: ReadRequest) -> bool:
    return one.entries > other.entries or one.blocks > other.blocks or one.cosignatures > other.cosignatures


class Log:
    def __init__(self, charter: Charter) -> None:
        self.transcript = Transcript(charter)
        self.tree = Tree()
        self.checkpoints: list[Checkpoint] = []
        self.cosignatures: list[dict[str, Cosignature]] = []
        """For each block, by site."""
        self.observe: Callable[[Entry], None] = lambda entry: None
        """Called after each entry, in order. It may raise `Refused`."""
        self.closings: list[int] = []
        """The log's size after each entry that closes a block."""
        self.witnesses: list[Charter] = []
        """For each of those, the charter whose members cosign the block."""
        self._cosignature_count = 0
        self._known: set[bytes] = set()

    def __contains__(self, stored: bytes) -> bool:
        return leaf_hash(stored) in self._known

    @property
    def charter(self) -> Charter:
        """The one in force."""
        return self.transcript.charter

    @property
    def position(self) -> ReadRequest:
        return ReadRequest(entries=len(self.tree), blocks=len(self.checkpoints), cosignatures=self._cosignature_count)

    def is_final(self, block: int) -> bool:
        return (
            0 < block <= len(self.checkpoints) and len(self.cosignatures[block - 1]) >= self.witnesses[block - 1].quorum
        )

    @property
    def ended(self) -> bool:
        """Whether the run's end is in a final block."""
        return self.transcript.run.get(End) is not None and self.is_final(len(self.closings))

    @property
    def root(self) -> str:
        return self.tree.root(len(self.tree)).hex()

    def leads_to(self, entry: Entry) -> bool:
        return entry.after is None or entry.after == self.root

    def extend(self, page: Page) -> None:
        """Take in what follows `position`, or raise `BrokenLedger`.

        A ledger must refuse what is forged or out of place. Only the server's own word can put the server at fault.
        """
        for stored in page.entries:
            with blame(f"entry {len(self.tree)}", KEEPER):
                entry = open_entry(stored, self.charter)
                if not self.leads_to(entry):
                    raise Refused(f"{entry.author} signed it for another history than this one")
                with blame(f"entry {len(self.tree)}", SERVER if entry.author == SERVER else KEEPER):
                    self.add_entry(stored, entry)
        for block in page.blocks:
            with blame(f"block {len(self.checkpoints) + 1}", KEEPER):
                self.add_block(block)
        for cosignature in page.cosignatures:
            with blame(f"the cosignature of {cosignature.site!r:.70} on block {cosignature.block}", KEEPER):
                self.add_cosignature(cosignature)

    def resume(self, stored: Page, source: str) -> None:
        """Take in all that a party has on disk. `source` begins the error if that is another run's."""
        if stored.entries and (run := charter_in(stored.entries[0]).run) != self.charter.run:
            raise BractError(
                f"{source} another run, {run}.",
                "Use that run's charter.json, exactly as it was written. A new run needs new folders.",
            )
        self.extend(stored)

    def add_entry(self, stored: bytes, entry: Entry) -> None:
        self.transcript.add(entry)
        self.observe(entry)
        self.tree.append(leaf_hash(stored))
        self._known.add(self.tree.leaves[-1])
        if isinstance(entry.record, Outcome | Settlement | End):
            self.closings.append(len(self.tree))
            self.witnesses.append(self.charter)

    def next_block(self, milliseconds: int) -> tuple[Checkpoint, bytes]:
        """The one checkpoint that can come next, and its leaves."""
        if len(self.checkpoints) == len(self.closings):
            raise Refused("no entry closes it")
        size = self.closings[len(self.checkpoints)]
        start, previous = (self.checkpoints[-1].size, self.checkpoints[-1].hash) if self.checkpoints else (0, bytes(32))
        checkpoint = Checkpoint(
            origin(self.charter),
            size,
            self.tree.root(size),
            len(self.checkpoints) + 1,
            previous,
            milliseconds,
        )
        return checkpoint, b"".join(self.tree.leaves[start:size])

    def add_block(self, block: Block) -> None:
        verify(self.charter.ledger.party, block.signature, block.text.encode())
        checkpoint = Checkpoint.parse(block.text)
        expected, leaves = self.next_block(checkpoint.milliseconds)
        if (checkpoint, block.leaves) != (expected, leaves):
            raise Refused(
                f"it does not follow from the entries and blocks before it. It says {checkpoint.size} entries with "
                f"root {checkpoint.root.hex()}; here are {expected.size} with root {expected.root.hex()}"
            )
        self.checkpoints.append(checkpoint)
        self.cosignatures.append({})

    def add_cosignature(self, cosignature: Cosignature) -> None:
        members = (
            self.witnesses[cosignature.block - 1].members if 0 < cosignature.block <= len(self.checkpoints) else {}
        )
        if cosignature.site not in members:
            raise Refused("there is no such member or block")
        if cosignature.site in self.cosignatures[cosignature.block - 1] or cosignature.time >= 2**63:
            raise Refused("it is repeated, or its time is out of range")
        verify_cosignature(members[cosignature.site], cosignature, self.checkpoints[cosignature.block - 1])
        self.cosignatures[cosignature.block - 1][cosignature.site] = cosignature
        self._cosignature_count += 1
