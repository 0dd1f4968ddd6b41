"""The commands that write, find, train and attack plug-ins."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from .options import parsed

app = typer.Typer()
new = typer.Typer(help="Start a plug-in.", no_args_is_help=True)
app.add_typer(new, name="new")


@new.command()
def strategy(name: Annotated[str, typer.Argument(help="What configurations will call it.")]) -> None:
    """Write a strategy's package, with its tests, in ./NAME."""
    from ..strategies.scaffold import new_strategy

    source = new_strategy(name)
    typer.echo(
        f"The strategy is in {source}. Next:\n"
        f"  pip install --editable './{name}[test]'\n  pytest {name}\n  bract arena --strategy {name} poq"
    )


@new.command()
def task(name: Annotated[str, typer.Argument(help="What configurations will call it.")]) -> None:
    """Write a task's package in ./NAME: a model, a data loader, and a federation to try them in."""
    from ..tasks.scaffold import new_task

    typer.echo(f"The task is in {new_task(name)}. Next:\n  bract simulate {name}/federation.toml --baselines")


@app.command("list")
def list_() -> None:
    """Show the strategies, tasks and attacks that are installed, with their options."""
    from ..simulation.inventory import inventory

    for heading, items in inventory().items():
        typer.secho(heading, bold=True)
        width = max(len(item.name) for item in items)
        for item in items:
            typer.echo(f"  {item.name:{width}}  {item.summary}")
            for option in item.options:
                typer.secho(f"  {'':{width}}    {option}", dim=True)
        typer.echo()


@app.command()
def policy(
    steps: Annotated[int, typer.Option(help="How many decisions it learns from.")] = 300_000,
    seed: int = 0,
    spread: Annotated[float, typer.Option(help="How many times slower a slow site is than a fast one.")] = 5,
    cost: Annotated[float, typer.Option(help="What a site's time counts beside its gain in reputation.")] = 1,
) -> None:
    """Train the policy by which strategy reputation selects sites, and print it for the end of a federation.toml."""
    from ..simulation.policy import train_policy

    trained = train_policy(steps=steps, seed=seed, spread=spread, cost=cost)
    rewards = ", ".join(f"{way} {reward:.2f}" for way, reward in trained.rewards.items())
    typer.echo(f"Mean reward a round, on other federations than it learnt from: {rewards}.", err=True)
    if trained.rewards["learnt"] < trained.rewards["random"]:
        typer.echo("This policy does worse than chance. Give it more --steps, or another --seed.", err=True)
    typer.echo(trained.toml, nl=False)


class _Lists(TyperCommand):
    """Reads `--strategy a b` as `--strategy a --strategy b`. A .toml file ends such a list."""

    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        spelt: list[str] = []
        option = None
        for argument in arguments:
            if argument.startswith("-") or argument.lower().endswith(".toml"):
                name = argument.partition("=")[0]
                option = name if name in ("--strategy", "--attack", "--attackers", "--seed") else None
            elif option and spelt[-1] != option:
                spelt.append(option)
            spelt.append(argument)
        return super().parse_args(context, spelt)


@app.command(cls=_Lists)
def arena(
    file: Annotated[Path | None, typer.Argument(help="A federation.toml. Without one, a light demo.")] = None,
    strategies: Annotated[
        list[str] | None,
        typer.Option("--strategy", metavar="NAME...", help="Default: the file's, fedavg and the rivals."),
    ] = None,
    attacks: Annotated[
        list[str] | None, typer.Option("--attack", metavar="NAME...", help="Default: all that are built in.")
    ] = None,
    attackers: Annotated[
        list[int] | None, typer.Option(metavar="N...", help="How many sites attack. Default: the largest minority.")
    ] = None,
    seeds: Annotated[list[int] | None, typer.Option("--seed", metavar="N...", help="Default: the file's.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For the JSON and the plot. Default: a new one in ./runs.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, such as rounds=10.")
    ] = None,
) -> None:
    """Run strategies against attacks, and show what each attack costs each."""
    from ..simulation.arena import arena

    arena(
        file,
        strategies=strategies or (),
        attacks=attacks or (),
        attackers=attackers or (),
        seeds=seeds or (),
        out=out,
        settings=parsed(settings),
    )
