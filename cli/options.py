"""The arguments that several commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer

Site = Annotated[Path, typer.Argument(metavar="SITE", help="The site's folder.")]
Accept = Annotated[str | None, typer.Option(metavar="FINGERPRINT", help="Accept this charter without being asked.")]
CharterFile = Annotated[
    Path | None, typer.Option("--charter", metavar="FILE", help="The hub's charter.json. Default: the last accepted.")
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]


def parsed(settings: list[str] | None) -> dict[str, Any]:
    """What `--set` was given."""
    from ..proto.settings import parse_settings  # pydantic is slow to import

    return parse_settings(settings)
