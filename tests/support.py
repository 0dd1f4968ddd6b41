"""Small federations on real data, for the tests."""

import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from bract.crypto.identity import Identity
from bract.ledger.entries import parse_entry
from bract.ledger.store import Store
from bract.proto.charter import Charter, Service
from bract.proto.config import Terms, load_config
from bract.proto.ports import reserve
from bract.simulation import DEMO
from bract.simulation.roles import Stage
from bract.simulation.workspace import Workspace

TESTS = Path(__file__).parent
ROOT = TESTS.parent
SITES = ["trade", "evening", "plant"]
BRACT = [str(Path(sys.executable).with_name("bract"))]


def shared(path):
    found = ROOT.parent / "shared" / "data" / path
    if not found.exists():
        pytest.skip(f"../shared/data/{path} is absent")
    return found


def small_config(folder, sites=SITES, days=60):
    """Three rounds on the first days of the demo's data. A number after a site's name shifts its days."""
    text = 'rounds = 3\n[task]\nwindow = "7d"\nhidden = 8\nsteps = 6\nbatch_size = 32\n'
    for site in sites:
        profile, _, shift = site.partition("-")
        header, *rows = (DEMO.parent / f"{profile}.csv").read_text().splitlines()
        (folder / f"{site}.csv").write_text("\n".join([header, *rows[24 * int(shift or 0) :][: 24 * days]]))
        text += f'[sites.{site}]\ndata = "{site}.csv"\n'
    (folder / "federation.toml").write_text(text)
    return folder / "federation.toml"


def free_address():
    with reserve("127.0.0.1:0") as held:
        return f"127.0.0.1:{held.getsockname()[1]}"


def make_charter(folder, sites=("a", "b", "c"), **terms):
    """A charter, and the identities of its parties."""
    people = {name: Identity.ensure(folder / name, name) for name in ("server", "ledger", *sites)}
    charter = Charter(
        terms=Terms(**terms),
        strategy_version=1,
        server=Service(address=free_address(), party=people["server"].party),
        ledger=Service(address=free_address(), party=people["ledger"].party),
        members={name: people[name].party for name in sites},
    )
    return charter, people


def stored(folder):
    with closing(Store(folder, writable=False)) as store:
        return store.read()


def records(folder, kind):
    entries = map(parse_entry, stored(folder).entries)
    return [(entry.author, entry.record) for entry in entries if isinstance(entry.record, kind)]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


class Federation:
    """Each party as a process that the test can kill and start again."""

    def __init__(self, root, sites=SITES, settings=()):
        self.config = load_config(small_config(root, sites), dict(settings).items())
        self.workspace = Workspace(root)
        addresses = {"server": free_address(), "ledger": free_address()}
        self.workspace.set_stage(Stage(self.config, root / "exchange", addresses, "127.0.0.1"))
        self.root, self.folder, self.processes = root, self.workspace.folder, {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in self.processes:
            self.kill(name)

    def start(self, name):
        self.processes[name] = subprocess.Popen([sys.executable, TESTS / "party.py", self.root, name])

    def start_all(self):
        for name in ("ledger", "server", *self.config.sites):
            self.start(name)

    def kill(self, name):
        self.processes[name].kill()
        self.processes[name].wait()

    def has(self, kind, round):
        ledger = self.folder("ledger")
        return (ledger / "ledger.sqlite").exists() and any(each.round == round for _, each in records(ledger, kind))

    def finish(self):
        for name in ("server", *self.config.sites):
            assert self.processes[name].wait(180) == 0, name

    @property
    def charter(self):
        return Charter.read(self.root / "exchange" / "charter.json")
