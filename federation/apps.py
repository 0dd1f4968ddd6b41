"""The server and a site as the two components of a Flower app, for `flwr run`."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator

from ..clients.app import client_app
from ..proto.config import OpenTable
from ..proto.errors import BractError, Refused
from ..proto.flower import Context
from ..proto.progress import show_progress
from ..proto.schema import Options, validate
from ..server.app import server_app
from ..server.desk import Desk
from .hub_parties import hosted_desk
from .site_party import opened_site

if TYPE_CHECKING:
    from ..clients.site import Site

_Place = Annotated[Path, AfterValidator(Path.expanduser)]
_logger = logging.getLogger(__name__)


class _RunConfig(Options):
    hub: _Place
    keep_ciphertexts: bool = True


class _NodeConfig(OpenTable):
    """The arguments of `bract client`. Any other key is one of its settings."""

    site: _Place
    data: _Place
    charter: _Place | None = None
    accept: str | None = None
    reference: _Place | None = None
    device: str = "auto"


@contextmanager
def _desk(context: Context) -> Iterator[Desk]:
    show_progress()
    given = validate(_RunConfig, context.run_config, where="run-config")
    with hosted_desk(given.hub, keep_ciphertexts=given.keep_ciphertexts) as desk:
        yield desk


@contextmanager
def _site(context: Context) -> Iterator["Site"]:
    show_progress()
    # Flower's own two keys may be there for the node's other apps.
    own = {key: value for key, value in context.node_config.items() if key not in ("partition-id", "num-partitions")}
    try:
        given = validate(_NodeConfig, own, where="node-config")
        arguments = given.data, given.charter, given.accept, given.reference, given.device, given.options
        with opened_site(given.site, *arguments) as site:
            with closing(site):
                yield site
            if site.has_left:
                from ..report.folder import SUMMARY, publish

                if not (given.site / SUMMARY).exists():  # the site leaves at each message after the end
                    publish(given.site, out=given.site, site=site.identity.name)
    except Refused:
        raise
    except Exception as error:  # Flower would send its words to the server, and they can quote the data
        _logger.error("%s", error, exc_info=not isinstance(error, BractError))
        raise Refused("it cannot run, and its SuperNode's log says why") from None


server = server_app(_desk)
client = client_app(_site)
