"""A site as a Flower `ClientApp`, for any of the three engines."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from ..proto import steps
from ..proto.errors import Refused
from ..proto.flower import ClientApp, Context, Error, Message, RecordDict
from ..proto.steps import Step

if TYPE_CHECKING:
    from .site import Site

OpenSite = Callable[[Context], "AbstractContextManager[Site]"]
"""Gives the site for one message. Flower's engines keep no process for it, so there it comes from its folder."""
_logger = logging.getLogger(__name__)


def client_app(open_site: OpenSite) -> ClientApp:
    app = ClientApp()
    for step in Step:
        category, action = step.split(".")
        getattr(app, category)(action)(partial(_handle, open_site, step))
    return app


def _handle(open_site: OpenSite, step: Step, message: Message, context: Context) -> Message:
    round, payloads = steps.round_of(message.content), [*map(bytes, steps.payloads_of(message.content))]
    message.content = RecordDict()  # so that the site can let go of a sum once it has decrypted it
    try:
        with open_site(context) as site:
            return Message(steps.wrap(round, site.respond(step, round, payloads)), reply_to=message)
    except Refused as refusal:
        _say_once(f"Declined the server's step {step.name.lower()}: {refusal}.")
        return Message(Error(steps.REFUSAL, str(refusal)), reply_to=message)


@lru_cache(maxsize=10_000)
def _say_once(text: str) -> None:
    _logger.info("%s", text)
