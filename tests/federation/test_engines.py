"""The same apps on Flower's own engines. Run them with `BRACT_TEST_ENGINES=1 .ci/offline pytest ...`."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psutil
import pytest

from bract.audit import audit
from bract.proto.errors import BractError
from bract.simulation import simulate
from lab import Lab
from support import ROOT, SITES, free_port, small_config, wait_for

offline = pytest.mark.skipif(
    not os.environ.get("BRACT_TEST_ENGINES") or len(socket.if_nameindex()) > 1,
    reason="it needs BRACT_TEST_ENGINES=1, and a network with only loopback",
)
BIN = Path(sys.executable).parent
QUIET = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
}


def unroutable():
    """How many packets have been meant for another machine."""
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(values[names.index("OutNoRoutes")])


def listens(port):
    with closing(socket.socket()) as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(log, *command, **environment):
    with log.open("w") as output:
        process = psutil.Popen([*map(str, command)], stdout=output, stderr=output, env=os.environ | environment)
    try:
        yield process
    finally:
        family = [process, *process.children(recursive=True)]
        process.terminate()
        for each in psutil.wait_procs(family, 5)[1]:
            each.kill()
        print(f"--- {log.name}\n{log.read_text()[-3000:]}")


@offline
def test_flwr_run_finishes_an_encrypted_audited_run(tmp_path):
    port, before = free_port(), unroutable()
    (home := tmp_path / "flwr").mkdir()
    (home / "config.toml").write_text(f'[superlink.lab]\naddress = "127.0.0.1:{port}"\ninsecure = true\n')
    environment = QUIET | {"FLWR_HOME": str(home), "OMP_NUM_THREADS": "1"}
    with Lab(tmp_path / "lab", rounds=1) as lab, ExitStack() as stack:
        lab.start("ledger")
        link = BIN / "flower-superlink", "--insecure", "--port", port
        stack.enter_context(running(tmp_path / "link.txt", *link, **environment))
        wait_for(lambda: listens(port))
        for site in (*SITES, "stranger"):
            given = {"site": lab.folder(site), "data": lab.root / f"{site}.csv", "charter": lab.hub / "charter.json"}
            config = " ".join(f'{key}="{value}"' for key, value in (given | {"accept": lab.first.fingerprint}).items())
            node = BIN / "flower-supernode", "--insecure", "--superlink", f"127.0.0.1:{port}", "--port", free_port()
            own = environment | {"FLWR_HOME": str(home / site)}
            stack.enter_context(running(tmp_path / f"{site}.txt", *node, "--node-config", config, **own))
        run = [BIN / "flwr", "run", ROOT / "examples" / "flower", "lab", "--stream", "-c", f'hub="{lab.hub}"']
        said = subprocess.run(run, env=os.environ | environment, capture_output=True, text=True, timeout=600).stdout
        print(said)
        failed = subprocess.run([*run[:-1], 'hub="nowhere"'], env=os.environ | environment, capture_output=True)
    assert (failed.returncode, b"nowhere" in failed.stdout) == (0, True)
    assert "Round 1 of 1 is accepted" in said
    assert "takes no part: it cannot run" in said
    assert "holds no keys" in (tmp_path / "stranger.txt").read_text()
    assert "holds no keys" not in said
    result = audit(lab.folder("trade"), compare=[lab.hub], ciphertexts=lab.hub / "server" / "payloads")
    assert (result.replayed, result.has_model, result.redone) == (True, True, 1)
    assert result.log.transcript.membership.keys
    assert (lab.hub / "report.html").exists()
    assert (lab.folder("trade") / "report.html").exists()
    assert unroutable() == before


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    config = small_config(folder := tmp_path_factory.mktemp("local"), [*SITES, "office"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        return config, simulate(config, out=folder / "run", quiet=True).summary.model_sha256


@offline
def test_ray_gives_the_local_engines_model_and_contacts_nothing(tmp_path, local):
    before, listening = unroutable(), set()

    def note_listeners(_):
        listening.update(each.laddr.ip for each in psutil.net_connections() if each.status == "LISTEN")

    run = simulate(local[0], out=tmp_path / "run", engine="ray", quiet=True, on_round=note_listeners)
    assert run.summary.model_sha256 == local[1]
    assert audit(run.folder).log.transcript.membership.keys
    assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
    assert unroutable() == before
    wait_for(lambda: not any(each.status == "LISTEN" for each in psutil.net_connections()), 30)


@offline
def test_ray_attaches_to_a_cluster_and_leaves_it_running(tmp_path, local):
    port = free_port(20_000)  # Ray keeps those below for its workers
    head = "from ray._private.node import Node; from ray.scripts.scripts import main;"
    head += "Node.start_api_server = lambda *_, **__: None; main()"  # which would ask for cloud metadata
    start = "start", "--head", "--block", f"--port={port}", "--num-cpus=2", "--disable-usage-stats"
    with running(tmp_path / "ray.txt", sys.executable, "-c", head, *start, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"):
        wait_for(lambda: "Ray runtime started" in (tmp_path / "ray.txt").read_text())
        run = simulate(local[0], out=tmp_path / "run", engine="ray", cluster=f"127.0.0.1:{port}", quiet=True)
        assert run.summary.model_sha256 == local[1]
        assert listens(port)


@offline
def test_a_sites_bad_file_on_ray_is_named(tmp_path):
    config = small_config(tmp_path)
    (tmp_path / "plant.csv").write_text("")
    with pytest.raises(BractError, match=r"^\S*plant\.csv"):
        simulate(config, out=tmp_path / "run", engine="ray", quiet=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"engine": "rey"}, "no engine 'rey'.*'ray'"),
        ({"cluster": "127.0.0.1:1"}, "Add --engine ray"),
        ({"engine": "ray", "cluster": "auto"}, "not a cluster's address"),
        ({"engine": "ray", "cluster": f"127.0.0.1:{free_port()}"}, "No cluster answers"),
        ({"engine": "ray", "settings": {"strategy.name": "reputation"}}, "not asynchronous"),
    ],
    ids=range(5),
)
def test_a_wrong_choice_of_engine_is_refused_before_anything_starts(tmp_path, arguments, message):
    with pytest.raises(BractError, match=message):
        simulate(out=tmp_path / "run", **arguments)
    assert not (tmp_path / "run").exists()
