"""The server as a Flower `ServerApp`, and a process that runs it on Bract's own `Grid`."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial

from ..crypto.listener import Listener
from ..proto.bract_pb2_grpc import add_GridServicer_to_server
from ..proto.config import SERVER
from ..proto.errors import needs_own_engine
from ..proto.flower import Context, Grid, ServerApp, enter
from .coordinator import Coordinator
from .desk import Desk
from .grid import StreamGrid
from .hosted import HostedGrid

_logger = logging.getLogger(__name__)


def server_app(open_desk: Callable[[Context], AbstractContextManager[Desk]], *, simulated: bool = False) -> ServerApp:
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        with open_desk(context) as desk:
            if isinstance(grid, StreamGrid):
                return Coordinator(grid, desk).run()
            if desk.referee.lobby:
                raise needs_own_engine(desk.referee.charter.terms.strategy.name)
            return Coordinator(HostedGrid(grid, desk.ledger.transcript, simulated=simulated), desk).run()

    return app


def serve(desk: Desk, *, address: str) -> None:
    """Coordinate the run, or the rest of it, and return when it has ended."""
    transcript = desk.ledger.log.transcript
    context = enter(transcript.charter, SERVER)
    grid = StreamGrid(transcript, context.run_id, desk.attendance.status, desk.payloads.gather)
    add_grid = partial(add_GridServicer_to_server, grid)
    with closing(desk.ledger), closing(Listener(desk.identity, lambda: transcript.membership, address, add_grid)):
        _logger.info("The server is ready on %s.", address)
        server_app(lambda _: nullcontext(desk))(grid, context)
