"""Kill the parties of real federations at random, start each again by the same command, and time the recovery.

Every run starts from a copy of one hub and its sites, and must end with the model of an undisturbed run.
"""

import argparse
import json
import random
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

from bract import federation
from bract.audit import audit
from bract.ledger.entries import parse_entry
from bract.simulation import DEMO

BRACT = Path(sys.executable).with_name("bract")
SITES = ["trade", "office", "evening", "plant"]


class Run:
    def __init__(self, template, folder, fingerprint):
        self.folder, self.processes = shutil.copytree(template, folder), {}
        accepted = ["--charter", "hub/charter.json", "--accept", fingerprint]
        self.commands = {"ledger": ["ledger", "hub"], "server": ["server", "hub"]} | {
            site: ["client", site, *accepted, "--data", DEMO.parent / f"{site}.csv"] for site in SITES
        }
        for name in self.commands:
            self.start(name)

    def start(self, name):
        with (self.folder / f"{name}.txt").open("w") as output:
            self.processes[name] = subprocess.Popen([BRACT, *self.commands[name]], cwd=self.folder, stderr=output)

    def said(self, name):
        return (self.folder / f"{name}.txt").read_text()

    def decisions(self):
        """The kinds of the server's records so far. Each needs the ledger, the server and every site."""
        if not (path := self.folder / "hub" / "ledger" / "ledger.sqlite").exists():
            return []
        with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
            query = (
                """SELECT entry FROM entries WHERE instr(entry, CAST('"author":"server"' AS BLOB)) ORDER BY position"""
            )
            return [parse_entry(entry).record.kind for (entry,) in database.execute(query)]

    def wait(self, condition):
        """The moment that `condition` holds, or the server has exited."""
        give_up = time.monotonic() + 120
        while not condition() and self.processes["server"].poll() is None:
            assert time.monotonic() < give_up, {name: self.said(name) for name in self.commands}
            time.sleep(0.02)
        return time.monotonic()

    def kill_and_resume(self, name):
        """The step that was cut off; the seconds until the party is ready; and from there until the run goes on."""
        self.processes[name].kill(), self.processes[name].wait()
        step, killed = self.decisions()[-1], time.monotonic()
        self.start(name)
        ready = self.wait(lambda: " is ready" in self.said(name))
        count = len(self.decisions())
        return step, ready - killed, self.wait(lambda: len(self.decisions()) > count) - ready

    def finish(self):
        for name in ("server", *SITES):
            assert self.processes[name].wait(300) == 0, self.said(name)
        for site in SITES:
            assert audit(self.folder / site, compare=[self.folder / "hub"]).has_model
        return json.loads((self.folder / "hub" / "summary.json").read_text())["model_sha256"]

    def close(self):
        for process in self.processes.values():
            process.kill(), process.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--port", type=int, default=19092)
    arguments = parser.parse_args()
    dice, results, steps, runs = random.Random(arguments.seed), defaultdict(list), Counter(), 0
    with tempfile.TemporaryDirectory() as scratch:
        template = Path(scratch, "template")
        federation.init(template / "hub", config=DEMO, host="127.0.0.1", port=arguments.port)
        for site in SITES:
            federation.enroll(template / site, name=site)
        fingerprint = federation.admit(template / "hub", [template / site for site in SITES]).fingerprint

        start = time.monotonic()
        with closing(Run(template, Path(scratch, "undisturbed"), fingerprint)) as run:
            model = run.finish()
        print(f"Undisturbed: {time.monotonic() - start:.1f} s, model {model}", flush=True)
        while steps.total() < arguments.kills:
            with closing(Run(template, Path(scratch, f"run-{(runs := runs + 1)}"), fingerprint)) as run:
                run.wait(lambda: all(" is ready" in run.said(name) for name in run.commands) and run.decisions())
                while steps.total() < arguments.kills:
                    time.sleep(dice.uniform(0, 1))
                    if run.processes["server"].poll() is not None or "end" in run.decisions():
                        break
                    kind = dice.choice(["server", "ledger", "site"])
                    step, *seconds = run.kill_and_resume(dice.choice(SITES) if kind == "site" else kind)
                    results[kind].append(seconds)
                    steps[step] += 1
                assert run.finish() == model
            shutil.rmtree(run.folder)
            print(f"Run {runs}: the same model, {steps.total()} kills so far", flush=True)

    print("Kills by the server's last record:", dict(steps))
    for kind, rows in results.items():
        starts, resumes = zip(*rows, strict=True)
        print(
            f"{kind}: {len(rows)} kills; ready after {statistics.median(starts):.1f} s; "
            f"the run goes on {statistics.median(resumes):.1f} s later, at worst {max(resumes):.1f} s"
        )


if __name__ == "__main__":
    main()
