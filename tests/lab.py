"""A hub and its sites, each a real process that runs the `bract` command.

They are forked from one that has imported torch, so they start at once. A hook can change a party before it does.
"""

import multiprocessing
import os
import sys
from pathlib import Path

from bract import federation
from bract.audit import audit
from bract.proto.charter import Charter
from bract.proto.records import End
from hooks import tap_frames, tap_requests, tap_updates
from support import SITES, free_port, records, small_config, wait_for

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "bract.clients.line",
        "bract.tasks.forecast.task",
        "torch._dynamo",
        "bract.report.page",
        "bract.server.app",
        "pytest",
    ]
)
FOUR = [*SITES, "office"]


def _run(arguments, output, hooks):
    import torch

    from bract.cli.main import main

    torch.set_num_threads(1)
    for stream in (1, 2):
        os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644), stream)
    for hook in hooks:
        hook()
    sys.argv = ["bract", *map(str, arguments)]
    main()


class Lab:
    def __init__(self, root, sites=SITES, *, host="127.0.0.1", **terms):
        self.root, self.hub, self.sites, self.processes, self.hooks = Path(root), Path(root, "hub"), list(sites), {}, {}
        self.root.mkdir(exist_ok=True)
        config = small_config(self.root, dict.fromkeys([*sites, *FOUR]), **terms)
        if not self.hub.exists():
            federation.init(self.hub, config=config, host=host, port=free_port())
            federation.admit(self.hub, map(self.enroll, sites))
        self.first = self.charter

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for name in self.processes:
            self.kill(name)
            if failure:
                print(f"--- {name}\n{self.output(name)}")

    @property
    def charter(self):
        return Charter.read(self.hub / "charter.json")

    def forge(self, members):
        """An amended charter that the hub has not drawn up."""
        first = self.first
        return Charter(
            **{key: getattr(first, key) for key in Charter.model_fields}
            | {"members": members, "founding": first.run, "revision": 1}
        )

    def folder(self, name):
        return self.hub / name if name in ("server", "ledger") else self.root / name

    def enroll(self, site):
        federation.enroll(self.root / site, name=site)
        return self.root / site / "request.json"

    def give(self, label, charter):
        """The arguments by which a site accepts a charter."""
        (self.root / f"{label}.json").write_text(charter.text)
        return ["--charter", self.root / f"{label}.json", "--accept", charter.fingerprint]

    def arguments(self, name, charter=None):
        if name in ("server", "ledger"):
            return [name, self.hub]
        accepted = self.give(name, charter or self.first)
        return ["client", self.root / name, "--data", self.root / f"{name}.csv", *accepted]

    def start(self, name, *more, charter=None):
        arguments = [*self.arguments(name, charter), *more]
        hooks = self.hooks.get(name, [])
        self.processes[name] = _FORKS.Process(target=_run, args=(arguments, self.root / f"{name}.txt", hooks))
        self.processes[name].start()

    def start_all(self, **hooks):
        """The server comes last, so that a short deadline is not spent on a site's start."""
        self.hooks |= hooks
        for name in ("ledger", *self.sites):
            self.start(name)
        wait_for(lambda: all(self.output(site) or not self.processes[site].is_alive() for site in self.sites))
        self.start("server")

    def start_tapped(self):
        (taps := self.root / "taps").mkdir()
        sites = {site: [tap_updates(taps, site)] for site in self.sites}
        self.start_all(server=[tap_frames(taps / "server")], ledger=[tap_requests(taps / "ledger")], **sites)

    def kill(self, name):
        self.processes[name].kill()
        self.processes[name].join()

    def exit_status(self, name, seconds=60):
        self.processes[name].join(seconds)
        return self.processes[name].exitcode

    def output(self, name):
        path = self.root / f"{name}.txt"
        return path.read_text() if path.exists() else ""

    def hear(self, name, words):
        wait_for(lambda: words in self.output(name), 60)

    def fails(self, name, *words):
        assert self.exit_status(name) == 1
        assert "Traceback" not in self.output(name)
        assert all(word in self.output(name).partition("Error: ")[2] for word in words), self.output(name)

    def records(self, kind):
        return records(self.hub / "ledger", kind) if (self.hub / "ledger" / "ledger.sqlite").exists() else []

    def await_pause(self, round):
        wait_for((self.root / f"paused-{round}").exists, 60)

    def release(self, round):
        """Let a server that `hooks.pause` holds go on."""
        (self.root / f"go-{round}").touch()

    def finish(self, sites=None):
        """The one model that the sites end with. Each one's copy must pass the audit."""
        sites = sites or self.sites
        for name in ("server", *sites):
            assert self.exit_status(name) == 0, name
        assert not any("Traceback" in self.output(name) for name in self.processes)
        audits = [audit(self.root / site, compare=[self.hub]) for site in sites]
        assert all(each.has_model for each in audits)
        return audits[0].log.transcript.run[End].model
