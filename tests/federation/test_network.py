"""Each party in a container of its own, on a private IPv6 network, with clocks an hour apart."""

import json
import os
import shutil
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from bract import federation
from bract.audit import audit
from bract.proto.records import Outcome, Snapshot
from lab import FOUR
from support import ROOT, free_port, records, small_config, wait_for

FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
pytestmark = pytest.mark.skipif(
    not (os.environ.get("BRACT_TEST_COMPOSE") and shutil.which("docker") and FAKETIME),
    reason="it builds a 6 GB image: it needs Docker, Debian's faketime and BRACT_TEST_COMPOSE=1",
)
CLOCKS = {"server": "+30m", "ledger": "-30m", "trade": "-30m", "evening": "+90m", "plant": "+30m", "office": "-90m"}
BRACT = "import threading, time; time.sleep = threading.Event().wait; from bract.cli.main import main; main()"
"""libfaketime 0.9.10 breaks `time.sleep` when it leaves the monotonic clock alone."""


def docker(*arguments):
    done = subprocess.run(["docker", *map(str, arguments)], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_cut_off_sites_cost_one_deadline_and_come_back(tmp_path):
    docker("compose", "build")
    network, hub, notary = f"bract-test-{free_port()}", tmp_path / "hub", tmp_path / "notary"
    subnet = "fd42:b7ac:7::"
    federation.init(
        hub, config=small_config(tmp_path, FOUR, rounds=40, deadline=8), host=f"{subnet}100", ledger_host="notary"
    )
    for site in FOUR:
        federation.enroll(tmp_path / site, name=site)
        shutil.move(tmp_path / f"{site}.csv", tmp_path / site / "data.csv")
    charter = federation.admit(hub, [tmp_path / site for site in FOUR])
    notary.mkdir(), shutil.move(hub / "ledger", notary)
    for folder in ("notary", *FOUR):
        shutil.copy(hub / "charter.json", tmp_path / folder)

    def start(name, image, folder, options, command):
        # A wrong clock leaves the monotonic one alone. Faking that too makes Python's timed waits last the offset.
        environment = {"LD_PRELOAD": "/faketime.so", "FAKETIME": CLOCKS[name], "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
        environment |= {"http_proxy": "http://127.0.0.1:9", "https_proxy": "http://127.0.0.1:9", "MPLCONFIGDIR": "/tmp"}
        stack.callback(docker, "rm", "--force", f"{network}-{name}")
        stack.callback(lambda: print(name, said(name)))
        docker(
            *("run", "--detach", "--name", f"{network}-{name}", "--network", network, "--user", os.getuid()),
            *(f"--env={key}={value}" for key, value in environment.items()),
            *(f"--volume={FAKETIME}:/faketime.so:ro", f"--volume={folder}:/own", "--workdir=/own", *options),
            *("--entrypoint", "python", image, "-P", "-c", BRACT, *command),
        )

    def said(name):
        return docker("logs", f"{network}-{name}")

    def status():
        return json.loads(docker("exec", f"{network}-server", "bract", "status", "--json"))

    def closed():
        return len(records(notary / "ledger", Outcome)) if (notary / "ledger" / "ledger.sqlite").exists() else 0

    with ExitStack() as stack:
        docker("network", "create", "--internal", "--ipv6", "--subnet", f"{subnet}/64", network)
        stack.callback(docker, "network", "rm", network)
        for site in FOUR:
            accepted = ["--charter", "charter.json", "--accept", charter.fingerprint]
            start(site, "bract-site", tmp_path / site, [], ["client", ".", "--data", "data.csv", *accepted])
        wait_for(lambda: all("The ledger's host name 'notary' is unknown here" in said(site) for site in FOUR))
        start("server", "bract-hub", hub, ["--ip6", f"{subnet}100"], ["server", "."])
        start("ledger", "bract-hub", notary, ["--network-alias", "notary"], ["ledger", "."])

        wait_for(lambda: closed() >= 2)
        docker("network", "disconnect", network, f"{network}-office")
        before = closed()
        wait_for(lambda: closed() >= before + 4)
        assert said("server").count("Going on without") == 1
        docker("network", "disconnect", network, f"{network}-plant")
        wait_for(lambda: not any(status()["sites"][site]["connected"] for site in ("office", "plant")))
        assert "below its quorum" in status()["doing"]
        before = closed()
        time.sleep(10)
        assert closed() == before

        for site in ("office", "plant"):
            docker("network", "connect", network, f"{network}-{site}")
        assert docker("wait", *(f"{network}-{name}" for name in ("server", *FOUR))).split() == ["0"] * 5

    audits = [audit(tmp_path / site, compare=[notary], accept=charter.fingerprint) for site in FOUR]
    assert all(each.has_model for each in audits)
    assert "office" in dict(records(notary / "ledger", Snapshot))
    assert 0 < json.loads((hub / "summary.json").read_text())["seconds"] < 600
    cosigned = audit(notary).log.cosignatures[0]
    assert 3 * 3600 - 60 < cosigned["evening"].time - cosigned["office"].time < 3 * 3600 + 60
