"""The commands of a data market."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..proto.errors import listed
from ..proto.progress import show_progress
from .federation import confirm
from .options import Accept, CharterFile, Site, parsed

if TYPE_CHECKING:
    from ..report.purchase import Receipt

app = typer.Typer(help="Sell and buy class counts for decision trees, while the rows stay home.", no_args_is_help=True)

_Data = Annotated[Path, typer.Option(metavar="FILE", help="The member's table. It never leaves this machine.")]
_Test = Annotated[Path, typer.Option(metavar="FILE", help="The evaluation set. The providers get to see it, binned.")]
_Target = Annotated[str, typer.Option(metavar="COLUMN", help="The column of classes.")]
_Out = Annotated[Path | None, typer.Option(metavar="DIR", help="For the result. Default: a new folder in ./runs.")]
_Trees = Annotated[int, typer.Option(help="More than 1 makes a forest.")]
_Criterion = Annotated[str, typer.Option(help="id3, or the paper's improved.")]
_Price = Annotated[int, typer.Option(help="The base fee, in credits.")]
_Fewest = Annotated[int, typer.Option(help="Refuse a split that leaves a child with fewer rows. 0 turns that off.")]
_Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="How files are read, such as decimal=,")
]


@app.command()
def offer(
    site: Site,
    data: _Data,
    target: _Target,
    price: _Price = 100,
    buyers: Annotated[list[str] | None, typer.Option("--buyer", metavar="NAME", help="Sell only to these.")] = None,
    trees: Annotated[int, typer.Option(help="The most trees in one purchase. More than 1 allows a forest.")] = 1,
    fewest_rows: _Fewest = 5,
    settings: _Settings = None,
    charter: CharterFile = None,
    accept: Accept = None,
) -> None:
    """List a data set, and answer purchases until stopped."""
    from ..federation import market

    show_progress()
    policy = {"buyers": buyers, "trees": trees, "fewest_rows": fewest_rows}
    with suppress(KeyboardInterrupt):
        market.offer(
            site, data=data, target=target, price=price, policy=policy, settings=parsed(settings),
            charter=charter, accept=accept, confirm=confirm,
        )  # fmt: skip


@app.command("list")
def browse(site: Site, charter: CharterFile = None, accept: Accept = None) -> None:
    """Show what the members offer."""
    from ..federation import market

    found = market.listings(site, charter=charter, accept=accept, confirm=confirm)
    for name, each in found.items():
        table, policy = each.table, each.policy
        typer.echo(f"{name}: {each.rows:,} rows for {each.price:,} credits; file {each.file:.12}")
        typer.echo(f"  target {table.target}: {listed(table.classes, 12)}")
        typer.echo(f"  columns: {listed((f'{column} ({kind})' for column, kind in table.columns.items()), 20)}")
        buyers = "any member" if policy.buyers is None else listed(policy.buyers)
        typer.echo(f"  policy: buyers {buyers}; trees {policy.trees}; fewest_rows {policy.fewest_rows}")
    if not found:
        typer.echo("Nothing is on offer.")


@app.command()
def buy(
    site: Site,
    data: _Data,
    test: _Test,
    target: _Target,
    providers: Annotated[list[str] | None, typer.Option("--provider", metavar="NAME", help="Default: all.")] = None,
    out: _Out = None,
    trees: _Trees = 1,
    criterion: _Criterion = "id3",
    settings: _Settings = None,
    charter: CharterFile = None,
    accept: Accept = None,
) -> None:
    """Grow a tree on your rows and the providers' counts, and pay by what it gains."""
    from ..federation import market

    show_progress()
    bought = market.buy(
        site, data=data, test=test, target=target, out=out, providers=providers or (), trees=trees,
        criterion=criterion, settings=parsed(settings), charter=charter, accept=accept, confirm=confirm,
    )  # fmt: skip
    _announce(*bought)


@app.command()
def balance(site: Site, charter: CharterFile = None, accept: Accept = None) -> None:
    """Show each member's credits, as the ledger gives them."""
    from ..federation import market

    for name, (free, held) in market.balances(site, charter=charter, accept=accept, confirm=confirm).items():
        typer.echo(f"{name}: {free:,}" + f", and {held:,} in escrow" * bool(held))


@app.command()
def simulate(
    requestor: Annotated[Path, typer.Option(metavar="FILE", help="The buyer's table.")],
    providers: Annotated[list[Path], typer.Option("--provider", metavar="FILE", help="A seller's. May be repeated.")],
    test: _Test,
    target: _Target,
    out: _Out = None,
    trees: _Trees = 1,
    criterion: _Criterion = "id3",
    price: _Price = 100,
    fewest_rows: _Fewest = 5,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Such as decimal=, or market.bonus=50.")
    ] = None,
) -> None:
    """Run one purchase on this machine."""
    from ..simulation.market import simulate_market

    own = parsed(settings)
    terms = {key.removeprefix("market."): own.pop(key) for key in [*own] if key.startswith("market.")}
    bought = simulate_market(
        requestor, providers, test=test, target=target, out=out, trees=trees, criterion=criterion, price=price,
        fewest_rows=fewest_rows, terms=terms, settings=own,
    )  # fmt: skip
    _announce(*bought)


def _announce(folder: Path, receipt: "Receipt") -> None:
    from ..report.folder import REPORT
    from ..report.purchase import RULES

    typer.echo(
        f"Accuracy went from {receipt.accuracy_before:.1%} to {receipt.accuracy_after:.1%}. {receipt.advice}".rstrip()
    )
    for name, sale in receipt.providers.items():
        typer.echo(f"{name} gets a fee of {sale.fee:,} and a bonus of {sale.bonus:,}. {sale.note}".rstrip())
    typer.echo(f"It took {receipt.seconds:.0f} s. Rules: {folder / RULES}\nReport: {folder / REPORT}")
