"""The ledger under a long run's records: appends over mutual TLS, the audit of them all, and Merkle proofs.

The records are those of a real run of `poq`, played in one process first. Each party then signs and appends its own,
one call an entry. Sites append side by side, and the server's entries wait for those before them.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby, repeat
from pathlib import Path

from bract import federation
from bract.clients.conduct import Conduct
from bract.clients.learner import Learner
from bract.crypto.identity import Identity
from bract.crypto.link import Link
from bract.ledger.blocks import cosign
from bract.ledger.entries import sign_entry
from bract.ledger.log import Log
from bract.ledger.merkle import Tree, leaf_hash, verify_inclusion
from bract.ledger.store import read_all
from bract.proto.bract_pb2 import AppendRequest, ReadRequest
from bract.proto.bract_pb2_grpc import LedgerStub
from bract.proto.charter import Charter
from bract.proto.config import LEDGER, SERVER, SiteConfig, Terms
from bract.proto.records import Founding
from bract.simulation.arena.ring import Ring

HERE = Path(__file__).parent


def play(terms, sites):
    entries, learners = [], {site: Learner(site, terms, SiteConfig(data=HERE), Conduct(), home=HERE) for site in sites}
    ring = Ring(terms, learners, HERE)
    observe = ring.referee.observe
    ring.referee.observe = lambda entry: (observe(entry), entries.append(entry))
    ring.play({})
    ring._server.decide(ring.referee.end)
    return [(entry.author, entry.record) for entry in entries]


def found(hub, terms, sites):
    """A charter for these terms, by way of a hub's own."""
    federation.init(hub, host="127.0.0.1", port=19194)
    for site in sites:
        federation.enroll(hub / site, name=site)
    federation.admit(hub, [hub / site for site in sites])
    charter = Charter(**Charter.read(hub / "charter.json").model_dump() | {"terms": terms})
    (hub / "charter.json").write_text(charter.text)
    return charter


def append(hub, charter, records):
    log, parties = Log(charter), {name: Identity.read(hub / name) for name in (SERVER, *charter.members)}
    stubs = {name: Link(party, log.transcript.membership, LEDGER, LedgerStub).stub for name, party in parties.items()}
    for stub in stubs.values():
        stub.Read(ReadRequest(), wait_for_ready=True)

    def send(name, record):
        stubs[name].Append(AppendRequest(entry=sign_entry(parties[name], charter, record)))

    def witness(site, checkpoint):
        stubs[site].Cosign(cosign(parties[site], checkpoint))

    with ThreadPoolExecutor(len(parties)) as threads:
        start = time.monotonic()
        for _, step in groupby(records, lambda each: (each[1].kind, each[1].round)):
            list(threads.map(send, *zip(*step, strict=True)))
        seconds = time.monotonic() - start
        log.extend(read_all(hub / LEDGER))
        for checkpoint in log.checkpoints:
            list(threads.map(witness, charter.members, repeat(checkpoint)))
    return seconds


def proofs():
    tree = Tree()
    for size in (10**3 + 1, 10**5 + 1, 10**6 + 1):
        while len(tree) < size:
            tree.append(leaf_hash(b"%d" % len(tree)))
        prove = partial(tree.inclusion_proof, size // 3, size)
        leaf, root = tree.leaves[size // 3], tree.root(size)
        check = partial(verify_inclusion, index=size // 3, size=size, leaf=leaf, proof=prove(), root=root)
        times = [1000 * timeit.timeit(work, number=1000) for work in (prove, check)]
        print(
            f"{size:>9,} entries: a proof of {len(prove())} hashes in {times[0]:.0f} us, checked in {times[1]:.0f} us"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=100_000)
    parser.add_argument("--sites", type=int, default=10)
    arguments = parser.parse_args()
    sites = [f"site-{number}" for number in range(arguments.sites)]
    rounds = -(-arguments.entries // (4 * len(sites) + 5))
    terms = Terms(rounds=rounds, encryption="none", task={"name": "idle.py:Idle", "size_of_model": 100})
    records = play(terms, sites)
    with tempfile.TemporaryDirectory() as scratch:
        charter = found(hub := Path(scratch, "hub"), terms, sites)
        records.insert(0, (SERVER, Founding(charter=charter.text, milliseconds=0)))
        bract = Path(sys.executable).with_name("bract")
        with subprocess.Popen([bract, "ledger", hub], stderr=subprocess.DEVNULL) as ledger:
            try:
                seconds = append(hub, charter, records)
            finally:
                ledger.terminate()
        print(f"{len(records):,} durable appends in {seconds:.1f} s: {len(records) / seconds:,.0f} a second")
        start = time.monotonic()
        subprocess.run([bract, "audit", hub / LEDGER], check=True)
        print(f"Audited in {time.monotonic() - start:.1f} s")
    proofs()


if __name__ == "__main__":
    main()
