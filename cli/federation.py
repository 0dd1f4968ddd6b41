"""The commands of a federation across machines."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..proto.progress import show_progress
from .options import Accept, CharterFile, Device, Site, parsed

if TYPE_CHECKING:
    from ..proto.charter import Charter

app = typer.Typer()

Hub = Annotated[Path, typer.Argument(metavar="HUB", help="The hub's folder.")]
Either = Annotated[Path, typer.Argument(metavar="DIR", help="The hub's folder, or a site's.")]
Listen = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Where to listen. Default: the charter's port, on all interfaces."),
]


@app.command()
def init(
    hub: Hub,
    host: Annotated[str, typer.Option("--host", metavar="HOST", help="The name or address by which sites reach it.")],
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A federation.toml. Default: all defaults.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(help="The server's port; the ledger takes the next. Default: 9092.")
    ] = None,
    ledger_host: Annotated[
        str | None, typer.Option(metavar="HOST", help="If the ledger has a machine of its own.")
    ] = None,
) -> None:
    """Make a hub: the keys of the server and the ledger, and the run's terms."""
    from .. import federation

    made, charter = federation.init(hub, host=host, config=config, port=port, ledger_host=ledger_host)
    typer.echo(f"Sites will reach the server at {made.server.address}, and the ledger at {made.ledger.address}.")
    if charter:
        _announce(hub, charter)
    else:
        typer.echo(f"Next, with each site's request: bract admit {hub} REQUEST...")


@app.command()
def enroll(site: Site, name: Annotated[str, typer.Option("--name", metavar="NAME", help="The site's name.")]) -> None:
    """Make a site's keys, which stay in its folder, and its request to join."""
    from .. import federation

    request = federation.enroll(site, name=name)
    typer.echo(f"Send {site / 'request.json'} to the hub. It holds nothing secret.")
    typer.echo(f"The key of {name}, for the other members to check: {request.party.fingerprint}")


@app.command()
def admit(
    hub: Hub,
    requests: Annotated[list[Path] | None, typer.Argument(metavar="REQUEST...", help="Sites' request.json.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Let new keys take a member's name.")] = False,
) -> None:
    """Put sites in the charter, and print its fingerprint."""
    from .. import federation

    _announce(hub, federation.admit(hub, requests or [], replace=replace))


@app.command()
def remove(hub: Hub, names: Annotated[list[str], typer.Argument(metavar="NAME...")]) -> None:
    """Take sites out of the charter, and print its fingerprint."""
    from .. import federation

    _announce(hub, federation.remove(hub, names))


@app.command()
def ledger(
    hub: Hub,
    restore: Annotated[
        Path | None, typer.Option(metavar="SITE", help="Start from this site's folder, or its ledger.sqlite.")
    ] = None,
    listen: Listen = None,
) -> None:
    """Run the ledger, until it is stopped."""
    from .. import federation

    show_progress()
    with suppress(KeyboardInterrupt):
        federation.run_ledger(hub, listen=listen, restore=restore)


@app.command()
def server(
    hub: Hub,
    listen: Listen = None,
    discard: Annotated[
        bool, typer.Option("--discard-ciphertexts", help="Keep none past its round, so no audit can redo the sums.")
    ] = False,
) -> None:
    """Run the server, until the run ends; or a market's, until it is stopped."""
    from .. import federation

    show_progress()
    federation.run_server(hub, listen=listen, keep_ciphertexts=not discard)


@app.command()
def client(
    site: Site,
    data: Annotated[Path, typer.Option(metavar="FILE", help="The site's data. It never leaves this machine.")],
    charter: CharterFile = None,
    accept: Accept = None,
    reference: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Public data, on which strategy reputation compares models.")
    ] = None,
    device: Device = "auto",
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="How to read the data, such as value=load_mw."),
    ] = None,
) -> None:
    """Run a site, until the run ends."""
    from .. import federation

    show_progress()
    federation.run_client(
        site,
        data=data,
        charter=charter,
        accept=accept,
        reference=reference,
        device=device,
        settings=parsed(settings),
        confirm=confirm,
    )


@app.command()
def approve(
    site: Site,
    accept: Accept = None,
    charter: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The amended charter. Default: the one proposed on the ledger.")
    ] = None,
) -> None:
    """Agree, as a site, to a change of members."""
    from .. import federation

    amendment = federation.approve(site, charter=charter, accept=accept, confirm=confirm)
    typer.echo(f"Approved. While it runs, this site's client consents to amendment {amendment.fingerprint}")


@app.command()
def status(
    folder: Either = Path(), as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False
) -> None:
    """Show who is connected, the round, and what it waits for."""
    from .. import federation

    now = federation.status(folder)
    if as_json:
        typer.echo(now.model_dump_json(indent=2))
        return
    typer.echo(f"Round {now.round} of {now.rounds}. {now.doing}")
    width = max(map(len, now.sites), default=0)
    for name, site in now.sites.items():
        typer.echo(f"  {name:{width}}  {'connected' if site.connected else 'away':9}  {site.note}".rstrip())
    if now.amendment:
        typer.echo(now.amendment)


@app.command()
def renew(folder: Either) -> None:
    """Give a party's certificate new dates. Its keys and the history stay."""
    from .. import federation

    if charter := federation.renew(folder):
        _announce(folder, charter)
    else:
        typer.echo(f"Renewed. If this party is in a charter, have the hub admit {folder / 'request.json'} again.")


def _announce(hub: Path, charter: "Charter") -> None:
    width = max(map(len, charter.members))
    for name, party in charter.members.items():
        typer.echo(f"  {name:{width}}  {party.fingerprint}")
    if charter.revision:
        typer.echo("The run has begun, so this is an amendment. It needs `bract approve` at more than half the sites.")
    typer.echo(f"Give each site {hub / 'charter.json'} and, by another way, its fingerprint: {charter.fingerprint}")


def confirm(description: str) -> bool:
    typer.echo(description)
    with suppress(typer.Abort):
        return typer.confirm("Accept this charter?")
    typer.echo()
    return False
