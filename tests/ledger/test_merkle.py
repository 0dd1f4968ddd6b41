import json
from base64 import b64decode
from hashlib import sha256

from hypothesis import given
from hypothesis import strategies as st

from bract.ledger.merkle import Tree, leaf_hash, verify_consistency, verify_inclusion
from bract.proto.errors import Refused
from support import shared


def reference_root(entries):
    """RFC 6962, section 2.1, as it is written."""
    if len(entries) < 2:
        return sha256(b"".join(b"\0" + entry for entry in entries)).digest()
    k = 1
    while 2 * k < len(entries):
        k *= 2
    return sha256(b"\1" + reference_root(entries[:k]) + reference_root(entries[k:])).digest()


def grow(entries):
    tree = Tree()
    for entry in entries:
        tree.append(leaf_hash(entry))
    return tree


def refuses(verify, **claim):
    try:
        verify(**claim)
    except Refused:
        return True
    return False


def test_the_verifier_agrees_with_all_196_published_cases():
    verdicts = []
    for kind in ("inclusion", "consistency"):
        for case in map(json.loads, shared(f"merkle/{kind}.jsonl").read_text().splitlines()):
            proof = [b64decode(node or "") for node in case["proof"] or []]
            hashes = {key: b64decode(case.get(key) or "") for key in ("root", "leafHash", "root1", "root2")}
            if kind == "inclusion":
                place = {"index": case["leafIdx"], "size": case["treeSize"]}
                refused = refuses(verify_inclusion, **place, leaf=hashes["leafHash"], root=hashes["root"], proof=proof)
            else:
                sizes = {"old_size": case["size1"], "size": case["size2"]}
                refused = refuses(
                    verify_consistency, **sizes, old_root=hashes["root1"], root=hashes["root2"], proof=proof
                )
            verdicts.append((case["desc"], refused == case["wantErr"]))
    assert len(verdicts) == 196
    assert [name for name, agrees in verdicts if not agrees] == []


@given(st.lists(st.binary(max_size=4), max_size=70))
def test_every_root_is_the_references(entries):
    tree = grow(entries)
    assert all(tree.root(size) == reference_root(entries[:size]) for size in range(len(entries) + 1))


@given(st.integers(1, 300), st.data())
def test_proofs_verify_and_no_damaged_one_does(size, data):
    entries = [str(number).encode() for number in range(size + 3)]
    tree, index = grow(entries), data.draw(st.integers(0, size - 1))
    root = reference_root(entries[:size])
    claims = [
        (verify_inclusion, tree.inclusion_proof(index, size), {"index": index, "leaf": leaf_hash(entries[index])}),
        (
            verify_consistency,
            tree.consistency_proof(index + 1, size),
            {"old_size": index + 1, "old_root": reference_root(entries[: index + 1])},
        ),
    ]
    for verify, proof, claim in claims:
        assert len(proof) <= size.bit_length() + 1
        assert not refuses(verify, **claim, size=size, root=root, proof=proof)
        assert refuses(verify, **claim, size=size, root=bytes(32), proof=proof)
        for place in range(len(proof)):
            assert refuses(
                verify, **claim, size=size, root=root, proof=[*proof[:place], bytes(32), *proof[place + 1 :]]
            )
