import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bract.crypto import tls
from bract.crypto.identity import Identity
from bract.ledger.blocks import Checkpoint
from bract.ledger.client import LedgerClient
from bract.ledger.entries import open_entry, sign_entry
from bract.ledger.log import BrokenLedger, Log
from bract.ledger.service import Ledger
from bract.ledger.store import Store, read_all
from bract.proto.bract_pb2 import AppendRequest, Page, ReadRequest
from bract.proto.bract_pb2_grpc import LedgerStub
from bract.proto.errors import BractError, Refused
from bract.proto.records import Abstention, Founding, Opening, Outcome
from support import ledger_client, make_charter, wait_for

MODEL = "0" * 64
OPENING = Opening(round=1, sites=["a"], model=MODEL, parameters=1, bound=1)
OUTCOME = Outcome(round=1, verdict="unopened", cause="too-few", model=MODEL, banned=[])


class Hub:
    def __init__(self, folder):
        self.folder = folder
        self.charter, self.people = make_charter(folder)
        self.serve(folder / "ledger")

    def serve(self, folder):
        self.ledger = Ledger(self.people["ledger"], lambda: self.charter, Store(folder, writable=True))
        self.server = self.ledger.listen(self.charter.ledger.address)
        self.record(Founding(charter=self.charter.text, milliseconds=0))
        self.record(OPENING)

    def record(self, record):
        self.client("server").decide(lambda: record)

    def client(self, name, copy=None):
        if copy:
            return LedgerClient(self.people[name], Log(self.charter), Store(copy, writable=True))
        return ledger_client(self.folder, self.people[name], self.charter)


@pytest.fixture
def hub(tmp_path):
    hub = Hub(tmp_path)
    yield hub
    hub.server.close()


def test_an_entry_is_on_disk_when_acknowledged_and_appending_it_twice_is_harmless(hub):
    for _ in range(2):
        assert hub.client("a").append(Abstention(round=1, reason="x"))
        assert len(read_all(hub.folder / "ledger").entries) == 3


def test_appends_that_wait_for_the_disk_share_a_write_and_none_is_acknowledged_before_it(hub, monkeypatch):
    writes, slow_disk, add = [], threading.Event(), Store.add

    def held_up(store, page, position):
        writes.append(len(page.entries))
        slow_disk.wait(30)
        add(store, page, position)

    def append(site):
        stub = LedgerStub(tls.dial(hub.people[site], hub.charter.ledger, hub.charter.run))
        entry = sign_entry(hub.people[site], hub.charter, Abstention(round=1, reason="x"))
        stub.Append(AppendRequest(entry=entry), timeout=60)
        return entry in read_all(hub.folder / "ledger").entries

    monkeypatch.setattr(Store, "add", held_up)
    with ThreadPoolExecutor(3) as threads:
        calls = [threads.submit(append, "a")]
        wait_for(lambda: writes)
        calls += [threads.submit(append, site) for site in "bc"]
        wait_for(lambda: len(hub.ledger.log.tree) == 5)
        assert not any(call.done() for call in calls)
        slow_disk.set()
    assert [call.result() for call in calls] == [True] * 3
    assert writes == [1, 2]


@pytest.mark.parametrize(
    ("author", "record", "message"),
    [
        ("a", Abstention(round=1, reason="other words"), "already has a record"),
        ("a", OUTCOME, "may not sign"),
        ("server", Abstention(round=1, reason="x"), "may not sign"),
        ("b", Abstention(round=2, reason="x"), "has not been opened"),
        ("server", OPENING.model_copy(update={"round": 2}), "cannot open now"),
    ],
)
def test_a_record_out_of_place_is_refused(hub, author, record, message):
    hub.client("a").append(Abstention(round=1, reason="x"))
    with pytest.raises(Refused, match=message):
        hub.client(author).decide(lambda: record)
    assert len(read_all(hub.folder / "ledger").entries) == 3


def test_a_decision_is_made_again_if_an_entry_slips_in(hub):
    server, seen = hub.client("server"), []

    def decision():
        seen.append(len(server.log.tree))
        hub.client("a").append(Abstention(round=1, reason="x"))
        return OUTCOME

    server.sync()
    server.decide(decision)
    assert seen == [2, 3]


def test_a_site_cannot_speak_for_another(hub):
    stub, record = (
        LedgerStub(tls.dial(hub.people["a"], hub.charter.ledger, hub.charter.run)),
        Abstention(round=1, reason="x"),
    )
    for signer in (hub.people["a"].model_copy(update={"name": "b"}), hub.people["b"]):
        with pytest.raises(grpc.RpcError) as caught:
            stub.Append(AppendRequest(entry=sign_entry(signer, hub.charter, record)), timeout=10)
        assert caught.value.code() == grpc.StatusCode.FAILED_PRECONDITION


def test_both_ends_must_be_in_the_charter(hub, tmp_path):
    stranger = Identity.ensure(tmp_path / "stranger", "a")
    expecting_another = hub.charter.ledger.model_copy(update={"party": hub.people["server"].party})
    channels = [
        tls.dial(stranger, hub.charter.ledger, hub.charter.run),
        tls.dial(hub.people["a"], expecting_another, hub.charter.run),
        grpc.insecure_channel(hub.charter.ledger.address, [("grpc.enable_http_proxy", 0)]),
    ]
    for channel in channels:
        with pytest.raises(grpc.RpcError) as caught:
            LedgerStub(channel).Read(ReadRequest(), timeout=10)
        assert caught.value.code() == grpc.StatusCode.UNAVAILABLE


def test_a_block_is_final_once_a_majority_has_cosigned(hub):
    hub.record(OUTCOME)
    finals = []
    for name in ("a", "a", "b"):
        site = hub.client(name)
        site.sync(), site.cosign(), site.sync()
        finals.append(site.log.is_final(1))
    assert finals == [False, False, True]


@pytest.mark.parametrize("padded", [True, False])
def test_a_site_stops_at_a_ledger_that_rewrote_its_history(hub, tmp_path, padded):
    hub.client("a").append(Abstention(round=1, reason="x"))
    hub.client("b", tmp_path / "copy").sync()
    hub.server.close()
    hub.serve(tmp_path / "rewritten")
    if padded:
        hub.client("c").append(Abstention(round=1, reason="x"))
        hub.record(OUTCOME)
    with pytest.raises(BrokenLedger):
        hub.client("b", tmp_path / "copy").sync()


def test_a_second_ledger_cannot_share_the_port(hub, tmp_path):
    with pytest.raises(BractError, match="already in use"):
        hub.serve(tmp_path / "second")


@given(st.binary(min_size=1, max_size=4), st.integers(0, 200))
def test_no_damaged_entry_opens(tmp_path, noise, place):
    charter, people = make_charter(tmp_path)
    good = sign_entry(people["a"], charter, Abstention(round=1, reason="x"))
    assert open_entry(good, charter).author == "a"
    with pytest.raises(Refused):
        open_entry(good[:place] + noise + good[place:], charter)


@given(st.integers(0, 2**64), st.binary(min_size=32, max_size=32), st.text(min_size=1, max_size=3), st.integers(0, 150))
def test_a_checkpoint_has_one_spelling(size, root, noise, place):
    checkpoint = Checkpoint("bract/run", size, root, 1, bytes(32), 5)
    assert Checkpoint.parse(checkpoint.text) == checkpoint
    try:
        assert Checkpoint.parse(checkpoint.text[:place] + noise + checkpoint.text[place:]) != checkpoint
    except Refused as refusal:
        assert "not a checkpoint" in str(refusal)


def test_a_ledger_that_reorders_entries_cannot_put_the_server_at_fault(hub):
    for site in "ab":
        hub.client(site).append(Abstention(round=1, reason="x"))
    hub.record(OUTCOME)
    *start, a, b, outcome = read_all(hub.folder / "ledger").entries
    for shown in ([b, a, outcome], [a, outcome], [a, a]):
        with pytest.raises(BrokenLedger, match="At fault: ledger"):
            Log(hub.charter).extend(Page(entries=[*start, *shown]))
