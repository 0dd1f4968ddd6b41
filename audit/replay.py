"""Checking a stored ledger from its first entry to its last."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations, pairwise
from pathlib import Path

from ..ledger.blocks import Checkpoint, signed_note, verifier_keys
from ..ledger.entries import charter_in
from ..ledger.log import KEEPER, BrokenLedger, Log, blame, is_ahead
from ..ledger.merkle import HASH_BYTES, Tree, leaf_hash
from ..ledger.store import FILE, folder_of, read_all
from ..proto import files
from ..proto.bract_pb2 import Page
from ..proto.charter import Charter, sha256
from ..proto.config import LEDGER, SERVER
from ..proto.errors import BractError, Refused, listed, printable
from ..proto.files import PathLike
from ..proto.records import End, Entry
from ..strategies import Strategy, chartered_strategy, make_strategy
from ..strategies.referee import Referee
from . import copies
from .ciphertexts import Recomputation
from .findings import accounts, notes


@dataclass(frozen=True)
class Audit:
    """A ledger that holds, from its founding to a cosigned end. A market's has no end."""

    log: Log
    unreplayed: list[int] | None
    """The rounds whose weights other code gave than is here. None if the strategy is not here at all."""
    reasons: dict[int, dict[str, str]]
    """By round and site, the strategy's own words."""
    has_model: bool
    """Whether the folder holds a model, which is then the recorded one."""
    checkpoints: list[str]
    """Each block as a C2SP signed note."""
    redone: int | None
    """How many rounds' arithmetic was done again, if there was a folder of ciphertexts."""

    @property
    def replayed(self) -> bool:
        """Whether every weight was checked against the run's strategy."""
        return self.unreplayed == []

    @property
    def fingerprint(self) -> str:
        """That of the run's first charter."""
        return self.log.charter.run

    @property
    def checkpoint(self) -> str:
        if not self.checkpoints:
            raise BractError("The ledger has no block yet.", "A market's first settlement closes one.")
        return self.checkpoints[-1]

    @property
    def findings(self) -> list[str]:
        """The amendments, changes to the strategy's code, and whatever is on record about a site."""
        transcript = self.log.transcript
        amendments, codes = pairwise(transcript.membership.charters), pairwise(transcript.codes)
        return [
            *(f"Amendment {new.fingerprint} {new.changes_from(old)}." for old, new in amendments),
            *(
                f"Round {number}: the strategy's code changed from {old:.12} to {new:.12}."
                for (_, old), (number, new) in codes
            ),
            *(
                f"Round {round.number}, {site}: {note}."
                for round in transcript.closed
                for site, note in notes(round).items()
            ),
            *(accounts(transcript.contract, transcript.membership.charters) if transcript.contract else ()),
        ]

    def export(self, folder: PathLike) -> None:
        """Write each block as `N.checkpoint`, and the keys that verify them as `keys.txt`."""
        keys = {key: None for charter in self.log.witnesses for key in verifier_keys(charter)}
        files.write(Path(folder, "keys.txt"), "".join(f"{key}\n" for key in keys).encode())
        for number, note in enumerate(self.checkpoints, 1):
            files.write(Path(folder, f"{number}.checkpoint"), note.encode())

    def __str__(self) -> str:
        log = self.log
        if contract := log.transcript.contract:
            final = sum(map(log.is_final, range(1, len(log.checkpoints) + 1)))
            return (
                f"The market's ledger holds, as far as this copy goes: {contract.streams['sharing']} records of "
                f"sharing and {contract.streams['payments']} of payments. A majority has cosigned {final} of its "
                f"{len(log.checkpoints)} blocks. Replaying the contract gives every settlement, and these balances."
            )
        parts = [
            f"The ledger holds: {len(log.tree)} entries in {len(log.checkpoints)} cosigned blocks.",
            self._on_weights(),
            "The model is the recorded one." if self.has_model else "The folder has no model to check.",
        ]
        if self.redone is not None:
            parts.append(
                f"The kept ciphertexts give the recorded products and sums in {self.redone} of "
                f"{len(log.transcript.closed)} rounds."
            )
        return " ".join(parts)

    def _on_weights(self) -> str:
        charter = self.log.charter
        name = printable(charter.terms.strategy.name)
        if self.replayed:
            return f"Replaying {name} gives the recorded weights."
        if self.unreplayed and len(self.unreplayed) == len(self.log.transcript.closed):
            return f"The weights were not replayed: the code here for {name} is not the run's, and gives others."
        if self.unreplayed:
            return (
                f"Replaying {name} gives the recorded weights, but for round {listed(map(str, self.unreplayed))}, "
                "which other code weighed than is here."
            )
        if charter.terms.strategy.is_flowers:
            return f"The sums were not replayed: {name} is Flower's, and only the server runs it."
        if charter.terms.strategy.is_file:
            return f"The weights were not replayed: {name} is a file. Give a copy that you trust with --strategy."
        return f"The weights were not replayed: version {charter.strategy_version} of {name!r} is absent."


def audit(
    folder: PathLike,
    *,
    accept: str | None = None,
    compare: Iterable[PathLike] = (),
    ciphertexts: PathLike | None = None,
    strategy: str | None = None,
) -> Audit:
    """Verify the ledger in a run's, a site's or a hub's folder, and any model there. Raises `BractError` at a fault.

    Anyone can make up a sound ledger under a charter of their own; `accept` names the charter that you expect.
    `compare` are other copies, which must tell the same history. `ciphertexts` is the server's `payloads` folder.
    `strategy` is your copy of a simulation's `file.py:Class`: the audit never runs a file that a ledger names.
    """
    folder = folder_of(folder)
    kept = Path(ciphertexts) if ciphertexts else folder / SERVER / files.PAYLOADS
    replay = _Replay(
        folder,
        accept,
        kept if ciphertexts or os.access(kept, os.R_OK) else None,
        required=bool(ciphertexts),
        file=strategy,
    )
    log, page = replay.log, replay.page
    others = [_Replay(folder_of(other)) for other in compare]
    for one, other in combinations([replay, *others], 2):
        copies.compare((one.folder, other.folder), (one.log, other.log), (one.entries, other.entries))

    if not (log.ended or log.transcript.contract):
        longer = [
            f"{each.folder} has {len(each.log.tree)}" for each in others if is_ahead(each.log.position, log.position)
        ]
        raise BrokenLedger(
            f"The ledger is unfinished: its {len(log.tree)} entries are sound, but entry {len(log.tree)} is missing "
            "or the end is not cosigned.",
            f"The copy in {folder} is cut short: {longer[0]}."
            if longer
            else "The run has not ended, or this copy is cut short.",
        )
    for number, (signed, charter) in enumerate(zip(log.cosignatures, log.witnesses, strict=True), 1):
        with blame(f"block {number}"):
            if not (log.is_final(number) or log.transcript.contract):  # a market's members come and go
                raise Refused(f"{len(signed)} sites cosigned it, not {charter.quorum}")
    model = folder / files.MODEL
    if log.ended and model.is_file() and sha256(model.read_bytes()) != (recorded := log.transcript.run[End].model):
        raise BractError(f"{model} is not the model that the ledger records, {recorded}.", "Take a site's copy of it.")
    blocks = zip(log.witnesses, page.blocks, log.cosignatures, strict=True)
    return Audit(
        log,
        sorted(replay.referee.unreplayed)
        if replay.referee.strategy and not log.charter.terms.strategy.is_flowers
        else None,
        replay.referee.reasons,
        model.is_file(),
        [signed_note(charter, block, signed.values()) for charter, block, signed in blocks],
        replay.recomputation.rounds if replay.recomputation else None,
    )


class _Replay:
    """One copy, verified as far as it goes."""

    def __init__(
        self,
        folder: Path,
        accept: str | None = None,
        ciphertexts: Path | None = None,
        *,
        required: bool = False,
        file: str | None = None,
    ) -> None:
        self.folder = folder
        places = (folder, folder / LEDGER, folder / SERVER)
        self.page = page = read_all(next((each for each in places if os.access(each / FILE, os.R_OK)), folder))
        _compare_leaves(page)
        with blame("entry 0"):
            if not page.entries:
                raise Refused("it is missing")
            self.log = log = Log(charter_in(page.entries[0]))
        self.referee = Referee(log.transcript, _strategy(log.charter, file), explains=True)
        self.recomputation = Recomputation(log.transcript, ciphertexts, required=required) if ciphertexts else None
        self.entries: list[Entry] = []
        log.observe = self._observe
        log.extend(page)
        fingerprints = [charter.fingerprint for charter in log.transcript.membership.charters]
        if accept is not None and accept.strip().lower() not in fingerprints:
            raise BractError(f"The charter's fingerprint is {fingerprints[-1]}, not {accept}.", "This is another run.")

    def _observe(self, entry: Entry) -> None:
        self.entries.append(entry)
        self.referee.observe(entry)
        if self.recomputation:
            self.recomputation.observe(entry)


def _strategy(charter: Charter, file: str | None) -> Strategy | None:
    terms = charter.terms
    if file is None:
        try:
            return chartered_strategy(charter)
        except BractError:
            return None
    if not (terms.strategy.is_file and ".py" in file):
        raise BractError(
            f"The run's strategy is {terms.strategy.name!r}.",
            "Give --strategy only for a file, as my_file.py:MyStrategy.",
        )
    return make_strategy(
        terms.model_copy(update={"strategy": terms.strategy.model_copy(update={"name": file})}), Path()
    )


def _compare_leaves(page: Page) -> None:
    """Name the first entry that is not the one its block was made over. A root alone could not say which."""
    tree = Tree()
    for number, block in enumerate(page.blocks, 1):
        start, leaves = len(tree), block.leaves
        for offset in range(0, len(leaves), HASH_BYTES):
            tree.append(leaves[offset : offset + HASH_BYTES])
        with blame(f"block {number}", KEEPER):
            if tree.root(len(tree)) != Checkpoint.parse(block.text).root:
                raise Refused("its leaves and those of the blocks before it do not give its root")
        for index in range(start, len(tree)):
            with blame(f"entry {index}", KEEPER):
                if index >= len(page.entries) or leaf_hash(page.entries[index]) != tree.leaves[index]:
                    raise Refused(
                        f"it is not the entry that block {number} covers, which was changed, dropped or moved"
                    )
