"""The Merkle tree of RFC 6962, and its proofs."""

from collections.abc import Sequence
from hashlib import sha256

from ..proto.errors import Refused

HASH_BYTES = 32


def leaf_hash(entry: bytes) -> bytes:
    return sha256(b"\x00" + entry).digest()


def _parent(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def _middle(start: int, end: int) -> int:
    """Where a range of leaves splits: after the largest power of two that is less than its size."""
    return start + (1 << (end - start - 1).bit_length() - 1)


def _descent(position: int, size: int, *, whole_subtree: bool) -> tuple[list[range], range]:
    """From the root down to leaf `position`: the subtrees passed by, lowest first, and the one reached.

    With `whole_subtree`, stop at the largest subtree that ends at that leaf.
    """
    passed: list[range] = []
    start, end = 0, size
    while end - start > 1 and not (whole_subtree and end == position + 1):
        middle = _middle(start, end)
        passed.append(range(middle, end) if position < middle else range(start, middle))
        start, end = (start, middle) if position < middle else (middle, end)
    return passed[::-1], range(start, end)


class Tree:
    """Keeps the hash of every complete subtree, so that roots and proofs take logarithmic time."""

    def __init__(self) -> None:
        self._levels: list[list[bytes]] = [[]]

    def __len__(self) -> int:
        return len(self.leaves)

    @property
    def leaves(self) -> list[bytes]:
        return self._levels[0]

    def append(self, leaf: bytes) -> None:
        for level in self._levels:
            level.append(leaf)
            if len(level) % 2:
                return
            leaf = _parent(*level[-2:])
        self._levels.append([leaf])

    def root(self, size: int) -> bytes:
        """The root when the tree had `size` leaves."""
        return self._hash(range(size)) if size else sha256().digest()

    def inclusion_proof(self, index: int, size: int) -> list[bytes]:
        return [self._hash(subtree) for subtree in _descent(index, size, whole_subtree=False)[0]]

    def consistency_proof(self, old_size: int, size: int) -> list[bytes]:
        passed, reached = _descent(old_size - 1, size, whole_subtree=True)
        return [self._hash(subtree) for subtree in ([reached] if reached.start else []) + passed]

    def _hash(self, leaves: range) -> bytes:
        if len(leaves).bit_count() == 1:
            height = len(leaves).bit_length() - 1
            return self._levels[height][leaves.start >> height]
        middle = _middle(leaves.start, leaves.stop)
        return _parent(self._hash(range(leaves.start, middle)), self._hash(range(middle, leaves.stop)))


def verify_inclusion(*, index: int, size: int, leaf: bytes, proof: Sequence[bytes], root: bytes) -> None:
    """Raise `Refused` unless `leaf` is number `index` in the tree of `size` leaves with this `root`."""
    if not 0 <= index < size or len(leaf) != HASH_BYTES:
        raise Refused(f"a tree of {size} leaves has no such leaf at {index}")
    passed, _ = _descent(index, size, whole_subtree=False)
    _expect_length(proof, len(passed))
    for subtree, sibling in zip(passed, proof, strict=True):
        leaf = _parent(leaf, sibling) if subtree.start > index else _parent(sibling, leaf)
    _expect_root(leaf, root)


def verify_consistency(*, old_size: int, size: int, old_root: bytes, root: bytes, proof: Sequence[bytes]) -> None:
    """Raise `Refused` unless the tree with `root` extends the one with `old_root`."""
    if not 0 < old_size <= size:
        raise Refused(f"no proof leads from {old_size} leaves to {size}")
    passed, reached = _descent(old_size - 1, size, whole_subtree=True)
    _expect_length(proof, len(passed) + bool(reached.start))
    old, *siblings = proof if reached.start else (old_root, *proof)
    new = old
    for subtree, sibling in zip(passed, siblings, strict=True):
        if subtree.start >= old_size:
            new = _parent(new, sibling)
        else:
            old, new = _parent(sibling, old), _parent(sibling, new)
    _expect_root(old, old_root)
    _expect_root(new, root)


def _expect_length(proof: Sequence[bytes], length: int) -> None:
    if len(proof) != length or any(len(node) != HASH_BYTES for node in proof):
        raise Refused(f"the proof should be {length} hashes of {HASH_BYTES} bytes; it has {len(proof)} parts")


def _expect_root(actual: bytes, expected: bytes) -> None:
    if actual != expected:
        raise Refused(f"the proof leads to root {actual.hex()}, not {expected.hex()}")
