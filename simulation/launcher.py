"""The process that starts every party of a local simulation, and ends them all.

It is a fresh interpreter, so it can import torch once and fork before any thread, CUDA or gRPC has
started. It stops when its standard input says so or closes, so it never outlives its caller.
"""

import gc
import importlib
import logging
import multiprocessing
import os
import sys
import threading
from collections import Counter
from multiprocessing.connection import wait
from pathlib import Path

from ..proto.config import LEDGER, SERVER
from ..proto.errors import BractError
from ..tasks import TASKS
from .roles import Stage
from .workspace import Workspace

_CONTEXT = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context("spawn")
_RESTARTS = 3


def _party(workspace: Workspace, stage: Stage, name: str) -> None:
    def follow_launcher() -> None:
        launcher = multiprocessing.parent_process()
        assert launcher
        launcher.join()
        os._exit(1)

    threading.Thread(target=follow_launcher, daemon=True).start()
    logging.basicConfig(format=f"{name}: %(message)s")
    if name == SERVER:  # while it calculates, the sites wait
        os.environ.pop("OMP_NUM_THREADS", None)
    try:
        if stage.engine == "ray" and name == SERVER:
            from .cluster import run_on_ray

            run_on_ray(workspace)
        else:
            stage.play(name, workspace.folder(name))
    except BractError as error:
        workspace.report_failure(name, error)
        os._exit(1)
    os._exit(0)  # all is on disk, and gRPC's threads can be slow to wind down


def _preload(task: str) -> None:
    # torch and numpy import the last two on first use, which would cost every site seconds.
    for module in ("..clients.line", ".attacks", "torch._dynamo", "numpy.ma"):
        importlib.import_module(module, __package__)
    if task in TASKS.built_in:
        TASKS.find(task)
    else:  # a plug-in might start CUDA or threads as it is imported, so only its usual base is
        importlib.import_module("..tasks.supervised", __package__)
    gc.freeze()


def main(workspace: Workspace) -> None:
    stage = workspace.stage()
    parties: dict[str, multiprocessing.process.BaseProcess] = {}
    starts: Counter[str] = Counter()

    def start(name: str) -> None:
        parties[name] = _CONTEXT.Process(target=_party, args=(workspace, stage, name), name=name)
        parties[name].start()
        starts[name] += 1

    def follow_caller() -> None:
        if not os.read(0, 1):
            abandoned.set()
        stopper.send_bytes(b"")

    stop, stopper = multiprocessing.Pipe(duplex=False)
    abandoned = threading.Event()
    try:
        start(LEDGER)
        start(SERVER)
        if stage.engine == "local":
            _preload(stage.config.task.name)
            for site in stage.config.sites:
                start(site)
        threading.Thread(target=follow_caller, daemon=True).start()
        while SERVER in parties:
            if stop in wait([stop, *(party.sentinel for party in parties.values())]):
                return
            for name, party in list(parties.items()):
                if (status := party.exitcode) == 0:
                    del parties[name]
                elif status and status < 0 and starts[name] <= _RESTARTS:
                    print(f"The process of {name} was killed by signal {-status}. Starting it again.", file=sys.stderr)
                    start(name)
                elif status:
                    error = BractError(f"The process of {name} ended with status {status}.", "See above for why.")
                    workspace.report_failure(name, workspace.failure(name) or error)
                    return
    finally:
        for party in parties.values():
            party.kill()
        for party in parties.values():
            party.join()
        if abandoned.is_set():  # the caller was killed, and cannot remove the keys
            workspace.remove()


if __name__ == "__main__":
    main(Workspace(Path(sys.argv[1])))
    os._exit(0)  # unloading torch takes a second
