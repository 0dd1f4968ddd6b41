"""The server as a Flower `ServerApp`, and a process that runs it on Bract's own `Grid`."""

import secrets
from pathlib import Path

from ..crypto import tls
from ..crypto.identity import Identity
from ..ledger.client import LedgerClient
from ..ledger.log import Log
from ..proto import files
from ..proto.bract_pb2_grpc import add_GridServicer_to_server
from ..proto.charter import Charter
from ..proto.config import SERVER
from ..proto.flower import Context, Grid, ServerApp, enter
from .coordinator import Coordinator
from .grid import StreamGrid
from .payloads import Payloads

SECRET_FILE = "sketch.secret"


def server_app(folder: Path, charter: Charter) -> ServerApp:
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        if not (folder / SECRET_FILE).exists():
            files.write(folder / SECRET_FILE, secrets.token_bytes(32), secret=True)
        ledger = LedgerClient(Identity.read(folder), Log(charter))
        Coordinator(grid, ledger, Payloads(folder / "payloads"), (folder / SECRET_FILE).read_bytes()).run()

    return app


def serve(folder: Path, charter: Charter, *, address: str) -> None:
    """Coordinate the run, or the rest of it, and return when it has ended."""
    context = enter(charter, SERVER)
    grid = StreamGrid(charter, context.run_id)
    server = tls.listen(Identity.read(folder), charter, address, lambda to: add_GridServicer_to_server(grid, to))
    try:
        server_app(folder, charter)(grid, context)
    finally:
        server.stop(None).wait()
