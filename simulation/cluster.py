"""A simulation on Flower's Ray engine, where a few worker processes take turns at being any number of sites."""

import logging
import math
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..clients.app import client_app
from ..clients.archive import Archive
from ..proto import flower
from ..proto.config import SERVER
from ..proto.errors import BractError, Refused
from ..proto.flower import Context
from ..server.app import server_app
from ..server.desk import Desk
from .workspace import Workspace

if TYPE_CHECKING:
    from ..clients.learner import Learner
    from ..clients.site import Site

_KEPT_BYTES = 2**30
"""Roughly how much of the sites' models and data a worker keeps loaded."""


def run_on_ray(workspace: Workspace) -> None:
    """Be the server, and have Flower run the sites."""
    stage = workspace.stage()
    for site in stage.config.sites:
        stage.announce(site, workspace.folder(site))

    @contextmanager
    def open_desk(_: Context) -> Iterator[Desk]:
        desk = stage.desk(workspace.folder(SERVER))
        with closing(desk.ledger):
            yield desk

    resources = _start_ray(stage.cluster, stage.interface, len(stage.config.sites))
    apps = server_app(open_desk, simulated=True), client_app(partial(_open_site, workspace.root))
    try:
        flower.simulate(*apps, nodes=len(stage.config.sites), resources=resources)
    except BractError as error:
        raise next(filter(None, map(workspace.failure, stage.config.sites)), error) from None


def _start_ray(address: str | None, host: str, sites: int) -> dict[str, float]:
    """Returns each worker's share of the cores and GPUs."""
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO="0")
    if not address:
        # By default Ray listens on every interface, and runs whatever anyone sends it.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    import ray
    from ray._private.node import Node

    # With the dashboard and the statistics off, this process would still ask three clouds' metadata addresses.
    Node.start_api_server = lambda *_, **__: None  # type: ignore[method-assign]
    try:
        ray.init(
            address or "local",
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
            _node_ip_address=host,
        )
    except Exception as error:  # Ray raises many kinds
        remedy = "Run this on one of its machines, and give the address that `ray start --head` printed."
        raise BractError(f"Cannot use Ray{f' at {address}' * bool(address)}: {error}", remedy * bool(address)) from None
    machines = [node["Resources"] for node in ray.nodes() if node["Resources"].get("CPU")]  # type: ignore[no-untyped-call]
    if not machines:
        raise BractError("The Ray cluster has no cores for work.", "Add a machine with `ray start --address`.")
    cores = max(1, min(sum(each["CPU"] for each in machines) // sites, *(each["CPU"] for each in machines)))
    shares = [1 / math.ceil(each["CPU"] // cores / each["GPU"]) for each in machines if each.get("GPU")]
    return {"num_cpus": cores, "num_gpus": math.floor(min(shares, default=0) * 10**4) / 10**4}


@cache
class _Worker:
    """What one of Ray's processes keeps from message to message. All that a site must remember is in its folder."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise BractError(
                f"A machine of the cluster does not see {root}.",
                "Set TMPDIR to a folder that all of them share, and keep the data under the same path on each.",
            )
        self.workspace = Workspace(root)
        self.stage = self.workspace.stage()
        self.archive = Archive(Path(tempfile.mkdtemp(dir=root)), self.stage.charter(), self.stage.home)
        self._learners: dict[str, Learner] = {}
        self._room = _KEPT_BYTES

    def learner(self, name: str) -> "Learner":
        if name in self._learners:
            return self._learners[name]
        learner, data = self.stage.learner(name), self.stage.config.sites[name].data
        size = sum(path.stat().st_size for path in (data, *data.rglob("*")))
        self._room -= 3 * len(learner.first_model) + size // (
            len(self.stage.config.sites) if self.stage.config.split else 1
        )
        if self._room > 0:
            self._learners[name] = learner
        return learner


@contextmanager
def _open_site(root: Path, context: Context) -> Iterator["Site"]:
    from ..clients.site import Site

    worker = _Worker(root)
    name = list(worker.stage.config.sites)[int(context.node_config["partition-id"])]
    try:
        yield Site(worker.workspace.folder(name), worker.archive, worker.learner(name))
    except Refused:
        raise
    except BractError as error:
        worker.workspace.report_failure(name, error)
        raise
