"""Small federations on real data, for the tests."""

import json
import random
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest
import safetensors.numpy

from bract.crypto.identity import Identity
from bract.ledger.client import LedgerClient
from bract.ledger.entries import parse_entry
from bract.ledger.log import Log
from bract.ledger.store import Store, read_all
from bract.proto.charter import Charter, Service
from bract.proto.config import Terms
from bract.proto.errors import BractError
from bract.proto.ports import reserve
from bract.simulation import DEMO
from bract.strategies import make_strategy

TESTS = Path(__file__).parent
ROOT = TESTS.parent
SITES = ["trade", "evening", "plant"]
BRACT = [str(Path(sys.executable).with_name("bract"))]


def shared(path):
    found = ROOT.parent / "shared" / "data" / path
    if not found.exists():
        pytest.skip(f"../shared/data/{path} is absent")
    return found


def small_config(folder, sites=SITES, days=60, task=None, **terms):
    """Three rounds on the first days of the demo's data. A number after a site's name shifts its days."""
    text = "".join(f"{key} = {json.dumps(value)}\n" for key, value in ({"rounds": 3} | terms).items())
    task = task or {"window": "7d", "hidden": 8, "steps": 6, "batch_size": 32}
    text += "[task]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in task.items())
    for site in sites:
        profile, _, shift = site.partition("-")
        header, *rows = (DEMO.parent / f"{profile}.csv").read_text().splitlines()
        (folder / f"{site}.csv").write_text("\n".join([header, *rows[24 * int(shift or 0) :][: 24 * days]]))
        text += f'[sites.{site}]\ndata = "{site}.csv"\n'
    (folder / "federation.toml").write_text(text)
    return folder / "federation.toml"


def free_port(lowest=10_000):
    """It and the next are free, and below those that outgoing connections take while a party is down."""
    while True:
        port = random.SystemRandom().randrange(lowest, 30_000, 2)
        with suppress(BractError), reserve(f"127.0.0.1:{port}"), reserve(f"127.0.0.1:{port + 1}"):
            return port


def free_address():
    return f"127.0.0.1:{free_port()}"


def make_charter(folder, sites=("a", "b", "c"), **terms):
    """A charter, and the identities of its parties."""
    people = {name: Identity.ensure(folder / name, name) for name in ("server", "ledger", *sites)}
    charter = Charter(
        terms=Terms(**terms),
        strategy_version=make_strategy(Terms(**terms)).version,
        server=Service(address=free_address(), party=people["server"].party),
        ledger=Service(address=free_address(), party=people["ledger"].party),
        members={name: people[name].party for name in sites},
    )
    return charter, people


def ledger_client(folder, identity, charter):
    return LedgerClient(identity, Log(charter), Store(Path(tempfile.mkdtemp(dir=folder)), writable=True))


def records(folder, kind):
    entries = map(parse_entry, read_all(folder).entries)
    return [(entry.author, entry.record) for entry in entries if isinstance(entry.record, kind)]


def pieces(data, size=32):
    """Runs of bytes from all through `data`, leaving out those too plain to be telling."""
    found = [data[start : start + size] for start in range(0, len(data) - size + 1, max(size, len(data) // 512 * 64))]
    found = [piece for piece in found if len(set(piece)) > 8]
    assert found
    return found


def model_pieces(model):
    tensors = safetensors.numpy.load(model).values()
    return [piece for tensor in tensors if tensor.size > 100 for piece in pieces(tensor.tobytes())]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value
