import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bract import federation
from bract.crypto.identity import Identity
from bract.federation.enrolment import Request
from bract.proto.charter import Charter
from bract.proto.errors import BractError
from bract.proto.ports import reserve
from bract.proto.records import Founding
from lab import Lab
from support import BRACT, SITES, free_port, small_config, wait_for


@pytest.mark.slow
def test_the_documented_commands_in_any_order_over_ipv6_and_past_a_proxy(undisturbed, tmp_path):
    (tmp_path / "no torch").mkdir()
    (tmp_path / "no torch" / "torch.py").write_text("raise SystemExit('only a site may import torch')")
    with ExitStack() as stack:
        proxy = stack.enter_context(reserve("127.0.0.1:0"))
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        proxies = dict.fromkeys(("http_proxy", "https_proxy", "grpc_proxy", "HTTP_PROXY", "HTTPS_PROXY"), url)
        environment = os.environ | proxies | {"no_proxy": "", "NO_PROXY": "", "OMP_NUM_THREADS": "1"}

        def start(*arguments, answer=""):
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            command = [*BRACT, *map(str, arguments)]
            at_hub = {} if arguments[0] == "client" else {"PYTHONPATH": str(tmp_path / "no torch")}
            process = stack.enter_context(
                subprocess.Popen(command, cwd=tmp_path, env=environment | at_hub, text=True, umask=0, **pipes)
            )
            stack.callback(process.kill)
            process.stdin.write(answer), process.stdin.flush()
            return process

        def output(process):
            out, errors = process.communicate(timeout=120)
            assert (process.returncode, "Traceback" in errors) == (0, False), errors
            return out

        host = "::1" if socket.has_dualstack_ipv6() else "127.0.0.1"
        output(start("init", "hub", "--config", small_config(tmp_path), "--host", host, "--port", free_port()))
        for site in SITES:
            output(start("enroll", site, "--name", site))
        fingerprint = output(start("admit", "hub", *(f"{site}/request.json" for site in SITES))).split()[-1]
        assert fingerprint == sha256((tmp_path / "hub" / "charter.json").read_bytes()).hexdigest()
        (elsewhere := tmp_path / "elsewhere").mkdir()
        shutil.move(tmp_path / "hub" / "ledger", elsewhere), shutil.copy(tmp_path / "hub" / "charter.json", elsewhere)

        def client(site, *more, **keywords):
            return start("client", site, "--charter", "hub/charter.json", "--data", f"{site}.csv", *more, **keywords)

        running = [client("trade", answer="y\n"), client("evening", "--accept", fingerprint), start("server", "hub")]
        next(line for line in running[2].stderr if "The ledger is not running" in line)
        ledger = start("ledger", elsewhere)
        shown = wait_for(
            lambda: (now := output(start("status", "hub"))).count(" connected\n") == 2 and "plant (not" in now and now
        )
        assert shown.startswith("Round 0 of 3. Step join waits for") and "plant    away" in shown
        running.append(client("plant", "--accept", fingerprint, "--device", "cpu"))
        asked, *_ = map(output, running)
        assert all(words in asked for words in (fingerprint, '"ckks"', "evening", "Accept this charter?"))
        ledger.terminate(), output(ledger)
        assert "The run has finished" in output(start("status", "plant"))
        output(client("plant"))  # again, with the hub gone
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()

    for site in SITES:
        assert sha256((tmp_path / site / "model.safetensors").read_bytes()).hexdigest() == undisturbed.model
        assert json.loads((tmp_path / site / "summary.json").read_text())["model_sha256"] == undisturbed.model
        page = (tmp_path / site / "report.html").read_text(encoding="utf-8")
        assert [other for other in SITES if f"<h3>{other}</h3>" in page] == [site]
    assert "<h3>" not in (tmp_path / "hub" / "report.html").read_text(encoding="utf-8")
    patterns = ("identity.json", "sketch.secret", "memory/*/*", "payloads/*")
    secrets = [path for pattern in patterns for path in tmp_path.rglob(pattern)]
    assert len(secrets) > 30
    assert {path.stat().st_mode & 0o777 for path in secrets} == {0o600}
    assert {path.parent.stat().st_mode & 0o777 for path in tmp_path.rglob("identity.json")} == {0o700}


def test_the_ledger_can_have_a_key_that_the_hub_never_saw(undisturbed, tmp_path):
    with Lab(tmp_path) as lab:
        federation.enroll(tmp_path / "notary", name="ledger")
        lab.first = federation.admit(lab.hub, [tmp_path / "notary"], replace=True)
        lab.start("ledger")
        lab.fails("ledger", "has another ledger than the one whose keys are here")
        shutil.copy(lab.hub / "charter.json", tmp_path / "notary")
        hub, lab.hub = lab.hub, tmp_path / "notary"
        lab.start("ledger")
        lab.hub = hub
        for name in ("server", *SITES):
            lab.start(name)
        assert lab.finish() == undisturbed.model


def test_a_charter_that_is_declined_binds_to_nothing(tmp_path):
    lab, shown = Lab(tmp_path, encryption="none"), []
    for confirm in (None, shown.append):
        with pytest.raises(BractError, match="not accepted"):
            federation.run_client(tmp_path / "trade", charter=lab.hub / "charter.json", data="", confirm=confirm)
    assert "NOT encrypted" in shown[0]
    assert {path.name for path in (tmp_path / "trade").iterdir()} <= {"identity.json", "request.json", "lock"}


def test_a_second_process_from_one_folder_or_a_stale_charter_is_refused(tmp_path):
    with Lab(tmp_path) as lab:
        lab.start("ledger"), lab.hear("ledger", "ready")
        stale, lab.first = lab.first, federation.admit(lab.hub, [lab.enroll("office")])
        lab.start("server")
        wait_for(lambda: lab.records(Founding))  # the ledger has followed the new charter
        lab.start("trade", charter=stale)
        lab.fails("trade", "the charters differ", stale.fingerprint, lab.first.fingerprint)
        with pytest.raises(BractError, match="Another process is running from"):
            federation.run_ledger(lab.hub)


def test_repeating_a_command_changes_nothing(tmp_path):
    lab = Lab(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.json")}
    federation.init(lab.hub, host="127.0.0.1")
    federation.admit(lab.hub, map(lab.enroll, SITES))
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.json")} == before


def edited(path, old, new):
    (path.parent / "edited.json").write_text(path.read_text().replace(old, new))
    return path.parent / "edited.json"


def configured(root, text):
    (root / "other.toml").write_text(text)
    return federation.init(root / "other", host="localhost", config=root / "other.toml")


def enrolled(folder, name):
    federation.enroll(folder, name=name)
    return folder


def joined(root, **settings):
    charter, data = root / "hub" / "charter.json", root / "trade.csv"
    federation.run_client(root / "trade", charter=charter, confirm=bool, data=data, settings=settings)


def renamed(root):
    Request.write(root, Identity.read(root / "trade").model_copy(update={"name": "twin"}))
    return root


MISTAKES = {
    "is not a host name.*no scheme and no port": lambda r: federation.init(r / "other", host="https://hub:9092"),
    "is not a host name": lambda r: federation.init(r / "other", host="300.1.1.1"),
    "Sites cannot dial 0.0.0.0": lambda r: federation.init(r / "other", host="0.0.0.0"),
    "no port 65535": lambda r: federation.init(r / "other", host="localhost", port=65535),
    "Did you mean 'horizon'": lambda r: configured(r, "task.horizn = 3"),
    "Did you mean 'poq'": lambda r: configured(r, "strategy.name = 'pog'"),
    "is a site's folder": lambda r: federation.init(r / "trade", host="localhost"),
    "cannot name a site": lambda r: federation.enroll(r / "other", name="../up"),
    "holds the keys of trade": lambda r: federation.enroll(r / "trade", name="plant"),
    "is a hub": lambda r: federation.enroll(r / "hub", name="west"),
    "is not a hub": lambda r: federation.admit(r / "trade", []),
    "is not a request": lambda r: federation.admit(r / "hub", [r / "trade" / "identity.json"]),
    "has been changed": lambda r: federation.admit(r / "hub", [edited(r / "trade" / "request.json", "trade", "west")]),
    "has format 2.*Upgrade": lambda r: federation.admit(
        r / "hub", [edited(r / "trade" / "request.json", 't": 1', 't": 2')]
    ),
    "twin has a key of trade": lambda r: federation.admit(r / "hub", [renamed(r)]),
    "differ only in letter case": lambda r: federation.admit(r / "hub", [enrolled(r / "other", "Trade")]),
    "Two requests have the name west": lambda r: federation.admit(r / "hub", [enrolled(r / n, "west") for n in "xy"]),
    "1 to 500 sites, not 501": lambda r: federation.admit(
        r / "hub", [enrolled(r / f"s{n}", f"s{n}") for n in range(498)]
    ),
    "1 to 500 sites, not 0": lambda r: federation.remove(r / "hub", SITES),
    "Did you mean 'plant'": lambda r: federation.remove(r / "hub", ["plnt"]),
    "has no charter.json.*bract admit": lambda r: configured(r, "") and federation.run_server(r / "other"),
    "holds no keys.*bract enroll": lambda r: federation.run_client(r / "hub", data=""),
    "has accepted no charter yet": lambda r: federation.run_client(r / "trade", data=""),
    "is not a charter": lambda r: federation.run_client(r / "trade", charter=r / "trade" / "request.json", data=""),
    "no column 'zz'.*--set value=VALUE": lambda r: joined(r, value="zz"),
    "A site cannot set 'attack'. Choose from: counter, coverage, day_first": lambda r: joined(r, attack="tamper"),
    "holds no copy of a ledger": lambda r: federation.run_ledger(r / "hub", restore=r / "trade"),
    "The server is not running at 127.0.0.1": lambda r: federation.status(r / "hub"),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_and_leaves_the_charter_as_it_was(tmp_path, message):
    lab = Lab(tmp_path)
    with pytest.raises(BractError, match=message):
        MISTAKES[message](tmp_path)
    assert lab.charter.text == lab.first.text


def test_a_charter_keeps_its_fingerprint_through_mail_and_editors(undisturbed, tmp_path):
    (tmp_path / "saved").write_bytes(undisturbed.first.text.strip().replace("\n", "\r\n").encode("utf-8-sig"))
    assert Charter.read(tmp_path / "saved").fingerprint == undisturbed.first.fingerprint


@given(noise=st.text(min_size=1, max_size=4), place=st.floats(0, 1))
def test_a_damaged_request_or_charter_is_refused_or_shows_it(undisturbed, tmp_path, noise, place):
    for kind, path in (
        (Request, undisturbed.root / "trade" / "request.json"),
        (Charter, undisturbed.hub / "charter.json"),
    ):
        good, text = kind.read(path), path.read_text()
        (tmp_path / "damaged").write_text(text[: int(place * len(text))] + noise + text[int(place * len(text)) :])
        try:
            read = kind.read(tmp_path / "damaged")
        except BractError:
            continue
        assert read.model_dump() == good.model_dump() or (kind is Charter and read.fingerprint != good.fingerprint)
