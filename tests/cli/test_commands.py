import json
import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing

import psutil
import pytest

from bract.proto.ports import reserve
from support import BRACT, TESTS, small_config, wait_for


def bract(folder, *arguments):
    return subprocess.run([*BRACT, *map(str, arguments)], cwd=folder, capture_output=True, text=True, timeout=120)


def assert_explained(result, *words):
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert all(word in result.stderr for word in words), result.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--set", "round=3"], ["unknown key 'round'", "Did you mean 'rounds'"]),
        (["--set", "rounds"], ["KEY=VALUE"]),
        (["--set", "sites.plant.data=gone.csv"], ["gone.csv: No such file", "Check the path"]),
        (["--set", "task.value=power"], ["no column 'power'", "'load'"]),
        (["--set", "task.window=50d"], ["too little data", "Give at least"]),
        (["--set", "sites.plant.attack=signflip"], ["Did you mean 'sign-flip'"]),
    ],
)
def test_bad_input_stops_before_training_and_leaves_no_run(tmp_path, arguments, words):
    result = bract(tmp_path, "simulate", small_config(tmp_path), "--out", "run", *arguments)
    assert_explained(result, *words)
    assert not (tmp_path / "run").exists()


def test_a_missing_configuration_or_busy_port_is_explained(tmp_path):
    assert_explained(bract(tmp_path, "simulate", "gone.toml"), "Cannot read gone.toml")
    with reserve("127.0.0.1:0") as busy:
        port = busy.getsockname()[1]
        assert_explained(bract(tmp_path, "simulate", "--port", port), f"127.0.0.1:{port}", "in use", "--port")
    assert not any(tmp_path.iterdir())


def test_an_existing_run_is_never_overwritten(finished, tmp_path):
    before = {path: path.read_bytes() for path in finished.folder.iterdir()}
    assert_explained(bract(tmp_path, "simulate", "--out", finished.folder), "never overwrites")
    assert {path: path.read_bytes() for path in finished.folder.iterdir()} == before


def test_audit_exits_0_or_else_1_naming_the_entry(finished, tmp_path):
    good = bract(tmp_path, "audit", finished.folder)
    assert (good.returncode, good.stdout.split()[1]) == (0, finished.summary.fingerprint)
    assert bract(tmp_path, "audit", finished.folder, "--checkpoint", "--export", "notes").stdout == (
        tmp_path / "notes" / "4.checkpoint"
    ).read_text(encoding="utf-8")
    assert_explained(bract(tmp_path, "audit", "."), "holds no ledger.sqlite")
    shutil.copy(finished.folder / "ledger.sqlite", tmp_path)
    with closing(sqlite3.connect(tmp_path / "ledger.sqlite")) as database:
        database.executescript("DELETE FROM entries WHERE position = 17")
    assert_explained(bract(tmp_path, "audit", "."), "entry 17:")


@pytest.mark.parametrize(
    ("moment", "ending"),
    [("Starting", signal.SIGINT), ("1/500", signal.SIGINT), ("1/500", signal.SIGKILL), ("1/500", signal.SIGTERM)],
)
def test_no_process_and_no_key_is_left_behind(tmp_path, moment, ending):
    (tmp_path / "private").mkdir()
    with subprocess.Popen(
        [*BRACT, "simulate", small_config(tmp_path), "--set", "rounds=500"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path / "private")},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
    ) as command:
        next(line for line in command.stdout if moment in line)
        family = wait_for(lambda: found if len(found := psutil.Process(command.pid).children(True)) > 2 else None)
        os.killpg(command.pid, ending)
        _, errors = command.communicate(timeout=60)

    def gone(process):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE

    wait_for(lambda: all(map(gone, family)), 10)
    assert "Traceback" not in errors
    assert command.returncode == (-9 if ending == signal.SIGKILL else 130)
    assert not list((tmp_path / "private").glob("bract-*"))
    if moment == "1/500" and ending != signal.SIGKILL:
        assert len(family) == 1 + 2 + 3
        (summary,) = tmp_path.glob("runs/*/summary.json")
        assert json.loads(summary.read_text())["status"] == "unfinished"


@pytest.mark.slow
def test_killed_parties_are_started_again_and_the_model_is_the_same(finished, tmp_path):
    arguments = ["simulate", small_config(tmp_path), "--out", tmp_path / "run"]
    slow = f"--set=sites.plant.attack={TESTS / 'faults.py'}:Slow"
    with subprocess.Popen([*BRACT, *arguments, slow], stdout=subprocess.PIPE, text=True) as command:
        next(line for line in command.stdout if "1/3" in line)
        (launcher,) = psutil.Process(command.pid).children()
        for party in launcher.children():
            party.kill()
        command.communicate(timeout=60)
    assert command.returncode == 0
    assert json.loads((tmp_path / "run" / "summary.json").read_text())["model_sha256"] == finished.summary.model_sha256
