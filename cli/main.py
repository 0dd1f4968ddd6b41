"""The commands. Each imports its work only when it runs, so that `--help` is quick."""

import io
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..proto.errors import BractError, printable
from . import decisions, federation, market, plugins
from .options import Device, parsed

app = typer.Typer(
    help="Federated learning whose updates stay encrypted, are checked unopened, and go on a ledger.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="rich",
)


@app.command()
def simulate(
    file: Annotated[
        Path | None, typer.Argument(help="A federation.toml, or a folder with a file a site. Default: the demo.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder. Default: a new one in ./runs.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, such as task.horizon=6h."),
    ] = None,
    baselines: Annotated[
        bool | None,
        typer.Option(help="Also train on the pooled data, and at each site alone. It is on for a folder."),
    ] = None,
    engine: Annotated[
        str, typer.Option(metavar="local|ray", help="A process a site, or Flower's Ray engine for hundreds of sites.")
    ] = "local",
    cluster: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="With --engine ray: a running Ray cluster to use.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(help="The server's port; the ledger takes the next. Default: any.")
    ] = None,
) -> None:
    """Run a whole federation on this machine."""
    from .. import simulation

    changes = parsed(settings)
    simulation.simulate(file, out=out, settings=changes, baselines=baselines, engine=engine, cluster=cluster, port=port)


@app.command()
def check(
    file: Annotated[Path, typer.Argument(help="A site's table, or its folder of images.")],
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The federation.toml or charter.json whose task reads it.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A task's option, such as value=load.")
    ] = None,
) -> None:
    """Show how a site's data is read, and what cleaning would change."""
    from ..simulation.check import check

    facts = check(file, config=config, settings=parsed(settings))
    for heading, fact in facts.items():
        typer.echo(printable(f"{heading:{max(map(len, facts))}}  {fact}"))


app.add_typer(federation.app)
app.add_typer(plugins.app)
app.add_typer(decisions.app)
app.add_typer(market.app, name="market")


@app.command()
def audit(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder, or a site's or a hub's.")],
    accept: Annotated[str | None, typer.Option(metavar="FINGERPRINT", help="Fail unless this is the charter.")] = None,
    compare: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="Another copy, which must tell the same history.")
    ] = None,
    ciphertexts: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The server's payloads folder: redo its products and sums.")
    ] = None,
    strategy: Annotated[
        str | None, typer.Option(metavar="FILE.py:CLASS", help="Your copy of a simulation's strategy, to replay it.")
    ] = None,
    checkpoint: Annotated[
        bool, typer.Option("--checkpoint", help="Print just the last block, as a C2SP note.")
    ] = False,
    export: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write every block as a C2SP note, with the keys.")
    ] = None,
) -> None:
    """Check a run's ledger. Exit 0 if it holds; else exit 1, naming the first bad entry."""
    from ..audit import audit

    result = audit(folder, accept=accept, compare=compare or (), ciphertexts=ciphertexts, strategy=strategy)
    if export:
        result.export(export)
    lines = [f"Charter: {result.fingerprint}", str(result)]
    lines += [f"The copy in {other} tells the same history, as far as it goes." for other in compare or ()]
    lines += [f"{len(result.checkpoints)} checkpoints and their keys are in {export}."] * bool(export)
    lines += [*result.findings, ""]
    typer.echo(result.checkpoint if checkpoint else "\n".join(lines), nl=False)


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A finished run's folder, or a site's or a hub's.")],
    data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="At a site: its data, to train on alone and compare.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="How the data is read, as for client.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Say how a run went, in five answers."""
    from ..report.folder import REPORT
    from ..simulation.review import report

    for each in report(folder, data=data, settings=parsed(settings), device=device):
        typer.echo("\n  ".join(map(printable, [f"{each.question} {each.answer}.", *each.details])))
    typer.echo(f"Report: {(folder if folder.is_dir() else folder.parent) / REPORT}")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop in good order, as on Ctrl-C
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may have letters that the terminal's encoding lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Bract says what went wrong, and a port scan is not news
    # Left alone, torch's idle threads spin so long that they starve a shared machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    try:
        app()
    except BractError as error:
        typer.echo(f"Error: {error.cause}\n{error.remedy}".rstrip(), err=True)
        sys.exit(1)
