"""What arrives on the hub's two ports that should not."""

import random
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

import grpc
import pytest

import cheats
import hooks
from bract.audit import audit
from bract.crypto import tls
from bract.crypto.identity import Identity
from bract.ledger.entries import MAX_ENTRY_BYTES
from bract.proto import ports
from bract.proto.bract_pb2 import AppendRequest
from bract.proto.bract_pb2_grpc import LedgerStub
from lab import FOUR, Lab
from support import SITES

METHODS = {
    "server": ["Grid/Status", "Grid/Nothing"],
    "ledger": [f"Ledger/{m}" for m in ("Append", "Cosign", "Read", "Restore")],
}


def peak_memory(process):
    if not (status := Path(f"/proc/{process.pid}/status")).exists():
        pytest.skip("it needs Linux's count of a process's peak memory")
    return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])


def test_garbage_from_a_stranger_or_a_member_harms_no_run(undisturbed, tmp_path):
    noise, sent = random.Random(0), 0
    openings = [b"", b"GET / HTTP/1.1\r\n\r\n", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"\x16\x03\x01\xff\xff"]
    with Lab(tmp_path) as lab, ExitStack() as idle:
        lab.start_all(server=[hooks.pause(tmp_path, 2), hooks.open_at_most(200)], ledger=[hooks.open_at_most(200)])
        lab.await_pause(2)
        member = {
            name: tls.dial(Identity.read(tmp_path / "plant"), service, lab.first.run)
            for name, service in lab.first.services.items()
        }
        for name, service in lab.first.services.items():
            grpc.channel_ready_future(member[name]).result(30)
            for _ in range(300):
                idle.enter_context(socket.create_connection(ports.split(service.address)))
        while lab.processes["server"].is_alive():
            if (sent := sent + 1) == 50:
                lab.release(2)
            for name, service in lab.first.services.items():
                with suppress(OSError), socket.create_connection(ports.split(service.address)) as stranger:
                    stranger.sendall(noise.choice(openings) + noise.randbytes(noise.choice([0, 9, 99_999])))
                with suppress(grpc.RpcError):
                    call = member[name].unary_unary(f"/bract.v1.{noise.choice(METHODS[name])}")
                    call(
                        noise.choice([b"", b"\x0a\x08", b"\x08"]) + noise.randbytes(noise.choice([0, 1, 8, 200])),
                        timeout=5,
                    )
        assert lab.finish() == undisturbed.model


def test_an_update_over_the_limit_is_refused_before_it_is_buffered(tmp_path):
    with Lab(tmp_path, FOUR) as lab:
        lab.start_all(server=[hooks.pause(tmp_path, 2, 3)], office=[cheats.sends_bytes(200 * 2**20)])
        lab.await_pause(2)
        before = peak_memory(lab.processes["server"])
        lab.release(2), lab.await_pause(3)
        assert peak_memory(lab.processes["server"]) - before < 64 * 2**20
        lab.release(3), lab.finish()
    (finding,) = audit(lab.hub).findings
    assert "office: left out: it refused: a message is over the limit" in finding


def test_an_entry_over_the_limit_is_refused_before_it_is_buffered(tmp_path):
    with Lab(tmp_path) as lab:
        lab.start("ledger"), lab.hear("ledger", "ready")
        ledger = LedgerStub(tls.dial(Identity.read(tmp_path / "plant"), lab.first.ledger, lab.first.run))
        with pytest.raises(grpc.RpcError, match=f"it is over {MAX_ENTRY_BYTES} bytes"):
            ledger.Append(AppendRequest(entry=bytes(MAX_ENTRY_BYTES + 1)), timeout=30)
        before = peak_memory(lab.processes["ledger"])
        with pytest.raises(grpc.RpcError, match="larger than max"):
            ledger.Append(AppendRequest(entry=bytes(300 * 2**20)), timeout=30)
        assert peak_memory(lab.processes["ledger"]) - before < 64 * 2**20


def test_a_mismatched_version_says_so(tmp_path):
    with Lab(tmp_path) as lab:
        lab.start_all(plant=[hooks.speak_protocol(99)])
        lab.fails("plant", "the versions do not match: plant has Bract", "protocol '99'", "Install the same release")


def test_an_expired_certificate_says_so_on_both_sides(tmp_path):
    with Lab(tmp_path) as lab:
        lab.start_all(ledger=[hooks.shift_calendar(-400)], plant=[hooks.shift_calendar(31 * 365)])
        lab.fails("plant", "The certificate of plant expired on", "bract renew")
        lab.hear("trade", "The ledger's certificate expired on")


def test_another_program_at_the_address_is_named(tmp_path):
    with Lab(tmp_path / "ours") as ours, Lab(tmp_path / "theirs", SITES) as theirs:
        theirs.start("ledger", "--listen", ours.first.ledger.address), ours.start("trade")
        ours.hear("trade", f"Something other than this charter's ledger answers at {ours.first.ledger.address}")
