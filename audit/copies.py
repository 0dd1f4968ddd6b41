"""Comparing two sound copies of a ledger, which shows if their holders were told different histories."""

from collections.abc import Sequence
from pathlib import Path

from ..ledger.log import BrokenLedger, Log
from ..proto.config import LEDGER, SERVER
from ..proto.errors import BractError, listed
from ..proto.records import Entry, RoundRecord


def compare(folders: Sequence[Path], logs: Sequence[Log], entries: Sequence[list[Entry]]) -> None:
    """Raise unless one of the two is the start of the other. Only signatures put a party at fault."""
    one, other = logs
    if one.charter.run != other.charter.run:
        raise BractError(f"{folders[1]} is of another run than {folders[0]}.", "Give copies from the same run.")
    fork = next((i for i, (a, b) in enumerate(zip(one.tree.leaves, other.tree.leaves, strict=False)) if a != b), None)
    block = next((i for i, (a, b) in enumerate(zip(one.checkpoints, other.checkpoints, strict=False)) if a != b), None)
    if fork is None and block is None:
        return

    faults = {}
    if block is not None:
        faults[LEDGER] = f"signed two blocks numbered {block + 1}"
        for site in one.cosignatures[block].keys() & other.cosignatures[block].keys():
            faults[site] = "cosigned both"
    said = {(entry.author, entry.record.kind, entry.record.round): entry.record for entry in entries[0]}
    for entry in entries[1]:
        record = entry.record
        if isinstance(record, RoundRecord) and said.get((entry.author, record.kind, record.round), record) != record:
            faults.setdefault(entry.author, f"signed two records of kind {record.kind} in round {record.round}")
    culprits = sorted(faults, key=lambda party: (party not in (LEDGER, SERVER), party))
    finding = (
        f"At fault: {listed(f'{party} ({faults[party]})' for party in culprits)}."
        if faults
        else "No party has signed both, so the ledger ordered their entries differently, or a copy has been edited."
    )
    place = f"block {(block or 0) + 1}" if fork is None else f"entry {fork}"
    raise BrokenLedger(
        f"There are two histories: {folders[0]} and {folders[1]} differ from {place}. {finding}",
        "Trust nothing after that, and keep both copies as the proof.",
    )
