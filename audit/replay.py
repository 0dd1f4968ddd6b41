"""Checking a stored ledger from its first entry to its last."""

import os
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ..ledger.blocks import Checkpoint, signed_note
from ..ledger.entries import charter_in
from ..ledger.log import BrokenLedger, Log, blame
from ..ledger.merkle import HASH_BYTES, Tree, leaf_hash
from ..ledger.store import FILE, Store
from ..proto import files
from ..proto.bract_pb2 import Page
from ..proto.charter import sha256
from ..proto.errors import BractError, Refused
from ..proto.records import End
from ..strategies import chartered_strategy
from ..strategies.referee import Referee


@dataclass(frozen=True)
class Audit:
    """A ledger that holds, from its founding to a cosigned end."""

    log: Log
    replayed: bool
    """Whether this release has the run's strategy, and so checked the weights against it."""
    has_model: bool
    """Whether the folder holds a model, which is then the recorded one."""
    checkpoint: str
    """The last block as a C2SP signed note."""

    @property
    def fingerprint(self) -> str:
        return self.log.charter.fingerprint

    def __str__(self) -> str:
        log, strategy = self.log, self.log.charter.terms.strategy.name
        weights = (
            f"Replaying {strategy} gives the recorded weights."
            if self.replayed
            else f"The weights were not replayed: version {log.charter.strategy_version} of {strategy!r} is absent."
        )
        model = "The model is the recorded one." if self.has_model else "The folder has no model to check."
        return f"The ledger holds: {len(log.tree)} entries in {len(log.checkpoints)} cosigned blocks. {weights} {model}"


def audit(folder: str | os.PathLike[str], *, accept: str | None = None) -> Audit:
    """Verify the ledger in `folder`, and the model if one is there. Raises `BractError` at the first fault.

    Anyone can make up a sound ledger under a charter of their own; `accept` names the charter that you expect.
    """
    folder = Path(folder).parent if Path(folder).name == FILE else Path(folder)
    with closing(Store(folder, writable=False)) as store:
        page = store.read()
    _compare_leaves(page)
    with blame("entry 0"):
        if not page.entries:
            raise Refused("it is missing")
        log = Log(charter_in(page.entries[0]))
    if accept is not None and accept.strip().lower() != log.charter.fingerprint:
        raise BractError(
            f"The charter's fingerprint is {log.charter.fingerprint}, not {accept}.", "This is another run."
        )
    try:
        strategy = chartered_strategy(log.charter)
    except BractError:
        strategy = None
    log.observe = Referee(log.transcript, strategy).observe
    log.extend(page)

    if not log.ended:
        raise BrokenLedger(
            f"The ledger is unfinished: its {len(log.tree)} entries are sound, but entry {len(log.tree)} is missing "
            "or the end is not cosigned.",
            "The run was interrupted, or this copy is cut short.",
        )
    for number in range(1, len(log.checkpoints) + 1):
        with blame(f"block {number}"):
            if not log.is_final(number):
                raise Refused(f"{len(log.cosignatures[number - 1])} sites cosigned it, not {log.charter.quorum}")
    model, recorded = folder / files.MODEL, log.transcript.run[End].model
    if model.is_file() and sha256(model.read_bytes()) != recorded:
        raise BractError(f"{model} is not the model that the ledger records, {recorded}.", "Take a site's copy of it.")
    return Audit(
        log,
        strategy is not None,
        model.is_file(),
        signed_note(log.charter, page.blocks[-1], log.cosignatures[-1].values()),
    )


def _compare_leaves(page: Page) -> None:
    """Name the first entry that is not the one its block was made over. A root alone could not say which."""
    tree = Tree()
    for number, block in enumerate(page.blocks, 1):
        start, leaves = len(tree), block.leaves
        for offset in range(0, len(leaves), HASH_BYTES):
            tree.append(leaves[offset : offset + HASH_BYTES])
        with blame(f"block {number}"):
            if tree.root(len(tree)) != Checkpoint.parse(block.text).root:
                raise Refused("its leaves and those of the blocks before it do not give its root")
        for index in range(start, len(tree)):
            with blame(f"entry {index}"):
                if index >= len(page.entries) or leaf_hash(page.entries[index]) != tree.leaves[index]:
                    raise Refused(
                        f"it is not the entry that block {number} covers, which was changed, dropped or moved"
                    )
