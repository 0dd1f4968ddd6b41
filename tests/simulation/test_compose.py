import json
import os
import shutil
import subprocess
from urllib.request import ProxyHandler, build_opener

import pytest

from bract.audit import audit
from support import ROOT, free_address, wait_for

SITES = ["trade", "office", "evening", "plant", "shop"]
OWNER = 1234 if os.getuid() == 0 else os.getuid()
pytestmark = pytest.mark.skipif(
    not (os.environ.get("BRACT_TEST_COMPOSE") and shutil.which("docker")),
    reason="it builds a 6 GB image: it needs Docker and BRACT_TEST_COMPOSE=1",
)


@pytest.fixture
def compose(tmp_path):
    """`docker compose` in a copy of the checkout that an ordinary user owns."""
    shutil.copytree(
        ROOT, tmp_path, ignore=shutil.ignore_patterns(".venv", ".git", ".*_cache", "runs"), dirs_exist_ok=True
    )
    for path in tmp_path.rglob("*"):
        os.chown(path, OWNER, -1)
    port = free_address().split(":")[1]

    def compose(*arguments):
        environment = os.environ | {"COMPOSE_PROJECT_NAME": f"bract-test-{port}", "BRACT_PORT": port}
        command = ["docker", "compose", *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    compose.page = lambda: build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}", timeout=30).read().decode()
    yield compose
    print(compose("logs"))
    compose("down", "--volumes")


def test_up_trains_resumes_audits_and_serves_the_report(compose, tmp_path):
    def reported(words, times=1):
        wait_for(lambda: compose("logs", "report").count(words) >= times, 300)

    compose("up", "--build", "--detach")
    reported(" 3/20")
    wait_for(lambda: "<b>under way</b>" in compose.page())
    compose("kill")
    assert not list(tmp_path.glob("runs/*"))

    compose("up", "--detach")
    reported("The report is served")
    (run,) = tmp_path.glob("runs/*")
    summary = json.loads((run / "summary.json").read_text())
    assert audit(run, accept=summary["fingerprint"]).replayed
    assert (summary["rounds"], summary["sites"]["shop"]["weight"] < 0.02) == (20, True)
    assert {site["model_sha256"] for site in summary["sites"].values()} == {summary["model_sha256"]}
    assert {path.stat().st_uid for path in (run.parent, run, *run.iterdir())} == {OWNER}
    assert compose.page() == (run / "report.html").read_text(encoding="utf-8")

    before = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/*/*")}
    compose("stop")
    compose("up", "--detach")
    reported("The report is served", times=2)
    assert "The ledger holds" in compose.page()
    assert {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/*/*")} == before
    finished = {f"{name} exited 0" for name in ("server", *SITES)}
    wait_for(
        lambda: (
            finished <= set(compose("ps", "--all", "--format", "{{.Service}} {{.State}} {{.ExitCode}}").splitlines())
        )
    )

    def found_in(service, *pattern):
        search = ["/federation", "/own", "/exchange", "/opt/bract", "/source", "-maxdepth", "7", *pattern]
        return compose("run", "--rm", "--no-TTY", "--entrypoint", "find", service, *search).split()

    assert found_in("plant", "-name", "torch", "-type", "d")
    data = [name for site in SITES for name in ("-o", "-name", f"{site}.csv")]
    assert sorted(found_in("plant", "-name", "identity.json", *data)) == ["/federation/plant.csv", "/own/identity.json"]
    for service in ("server", "ledger"):
        assert found_in(service, "-path", "*/site-packages/torch", "-o", "-name", "identity.json", *data) == [
            "/own/identity.json"
        ]


def test_the_override_gives_a_gpu_to_the_sites_alone(compose):
    merged = compose("-f", "docker-compose.yml", "-f", "docker-compose.gpu.yml", "config", "--format", "json")
    services = json.loads(merged)["services"]
    assert {name for name, service in services.items() if "gpu" in json.dumps(service.get("deploy"))} == set(SITES)
