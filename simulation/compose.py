"""The entry point of each container in `docker-compose.yml`: `python -m bract.simulation.compose NAME`."""

import logging
import os
import signal
import sys
import threading
import time
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from ..audit import audit
from ..ledger import store as stores
from ..ledger.store import Store
from ..proto.config import LEDGER, SERVER, Config
from ..proto.errors import BractError
from ..proto.settings import load_config
from ..report.folder import REPORT, stored_summary
from .collector import Collector
from .progress import Progress, stalled
from .roles import Stage

_CONFIG, _RUNS = Path("/federation/federation.toml"), Path("/runs")
_OWN, _EXCHANGE, _PARTIES = Path("/own"), Path("/exchange"), Path("/parties")
_ADDRESSES = {SERVER: f"{SERVER}:9092", LEDGER: f"{LEDGER}:9093"}


class _Page(BaseHTTPRequestHandler):
    """Serves the report and nothing else."""

    html = "<!doctype html><title>Bract</title><p>The sites are starting. This page reloads by itself."
    final = False

    def do_GET(self) -> None:
        if self.path.partition("?")[0] not in ("/", f"/{REPORT}"):
            return self.send_error(404)
        body = self.html.encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        if not self.final:
            self.send_header("Refresh", "5")
        self.end_headers()
        self.wfile.write(body)
        return None

    def log_message(self, format: str, *arguments: object) -> None:
        pass


def _report(config: Config) -> None:
    """Show the run as it goes, and put it in ./runs when it ends."""
    web = threading.Thread(target=ThreadingHTTPServer(("", 8080), _Page).serve_forever, daemon=True)
    web.start()
    progress = Progress(config)
    progress.start()
    while not (_PARTIES / LEDGER / stores.FILE).exists():
        time.sleep(0.2)
    collector = Collector(
        config, _CONFIG.parent, Store(_PARTIES / LEDGER, writable=False), _PARTIES.joinpath, eager=True
    )
    while not collector.complete:
        time.sleep(0.3)
        for round in collector.poll():
            progress.round(round, collector.cleanings)
        collector.redraw(partial(setattr, _Page, "html"))

    assert collector.log
    folder = _RUNS / f"compose-{collector.log.charter.fingerprint[:8]}"
    if summary := stored_summary(folder):
        audit(folder, accept=collector.log.charter.fingerprint)
    else:
        summary = collector.collect(folder)
        owner = _CONFIG.stat()  # this container is root, and whoever owns the checkout is the user
        for path in (_RUNS, folder, *folder.iterdir()):
            if path.stat().st_uid == os.getuid():
                os.chown(path, owner.st_uid, owner.st_gid)
    _Page.html, _Page.final = (folder / REPORT).read_text(encoding="utf-8"), True
    progress.end(summary, folder.relative_to("/"))
    if summary.status == "stopped":
        print(stalled(collector.rounds, folder.relative_to("/")))
    print("The report is served until you press Ctrl-C, by default at http://localhost:8080")
    web.join()


def main(name: str) -> None:
    logging.basicConfig(format="%(message)s")
    # Being killed loses nothing, and as process 1 this one would otherwise ignore the signal.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    try:
        config = load_config(_CONFIG)
        if name == "report":
            _report(config)
        elif name in (SERVER, LEDGER, *config.sites):
            Stage(config, _CONFIG.parent, _EXCHANGE, _ADDRESSES, "0.0.0.0").play(name, _OWN)
        else:
            raise BractError(f"The configuration has no site {name!r}.", "Give each site a service of the same name.")
    except BractError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main(sys.argv[1])
