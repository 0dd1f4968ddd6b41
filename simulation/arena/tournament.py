"""`arena`: every strategy against every attack, on all cores."""

import statistics
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import uuid4

import numpy as np
from pydantic import BeforeValidator, Field
from rich.console import Console
from rich.progress import Progress

from ...proto import files
from ...proto.claim import claimed
from ...proto.config import Config, Count, StrategyChoice
from ...proto.errors import BractError, Unsupported
from ...proto.files import PathLike
from ...proto.schema import Options, suggest, validate
from ...proto.settings import ARENA, load_config, load_table
from ...strategies import STRATEGIES, check_strategy
from ..attacks import ATTACKS
from ..rivals import RIVALS, rival
from ..survey import surveyed
from ..workers import in_workers
from . import display
from .bout import Bout, Score
from .results import NO_ATTACK, Baseline, Cell, Results, loss

DEFAULT = Path(__file__).parent.parent / "demo" / "arena.toml"
RESULTS, PLOT = "arena.json", "arena.png"
_MOST_RUNS = 100_000
_Listed = BeforeValidator(lambda given: list(given) if isinstance(given, list | tuple) else [given])
_Key = tuple[str, str, int, int]
"""A run's strategy, attack, number of attackers and seed. A baseline has no strategy."""


class _Plan(Options):
    strategies: Annotated[tuple[str, ...], _Listed] = ()
    attacks: Annotated[tuple[str, ...], _Listed] = ()
    attackers: Annotated[tuple[Count, ...], _Listed] = ()
    seeds: Annotated[tuple[Annotated[int, Field(strict=True, ge=0, lt=2**63)], ...], _Listed] = ()
    encryption: Literal["ckks", "none"] = "none"
    haste: float = Field(4, ge=0.01, le=100)
    workers: Count | None = None


def arena(
    config: PathLike | None = None,
    *,
    strategies: Iterable[str] = (),
    attacks: Iterable[str] = (),
    attackers: Iterable[int] = (),
    seeds: Iterable[int] = (),
    out: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    quiet: bool = False,
) -> Results:
    """Run the federation in the file `config`, or a light demo, once for each strategy, attack, count and seed.

    What is not given comes from the file's `[arena]` table, or else has its default. `out` gets the JSON and the plot.
    """
    started, path = time.monotonic(), Path(config or DEFAULT)
    given = {
        "strategies": _located(strategies),
        "attacks": _located(attacks),
        "attackers": [*attackers],
        "seeds": [*seeds],
    }
    changes = [*(settings or {}).items(), *((f"{ARENA}.{key}", values) for key, values in given.items() if values)]
    home = path.absolute().parent if config else Path.cwd()
    tournament = _Tournament(load_config(path, changes), load_table(path, changes).get(ARENA, {}), home)
    console = Console(quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)
    with claimed(out, RESULTS, prefix="arena-") as folder:
        console.print(tournament)
        try:
            results = tournament.run(started, show=not quiet and sys.stderr.isatty())
        except KeyboardInterrupt:
            console.print("Interrupted. No results are kept.")
            raise
        files.write(folder / RESULTS, f"{results.model_dump_json(indent=1)}\n".encode())
    files.write(folder / PLOT, display.plot(results))
    console.width = 1000  # a table is never squeezed
    display.print_tables(results, console)
    console.print(f"It took {results.seconds:.0f} s. Results: {folder / RESULTS}, {folder / PLOT}")
    return results


def _located(names: Iterable[str]) -> list[str]:
    """A file that an argument names is relative to the working folder, not to the configuration."""
    listed = [names] if isinstance(names, str) else names
    return [str(Path(name).expanduser().absolute()) if ".py:" in name else name for name in listed]


class _Tournament:
    def __init__(self, config: Config, table: Any, home: Path) -> None:
        self._plan = plan = validate(_Plan, table, where=ARENA)
        self._config = surveyed(config, home).model_copy(update={"encryption": plan.encryption})
        self._home, self._id = home, uuid4().hex
        usual = [config.strategy.name, "fedavg", *(RIVALS if plan.encryption == "none" else ())]
        self._strategies = _labelled(plan.strategies or usual)
        self._attacks = _labelled(name for name in plan.attacks or ATTACKS.built_in if name != NO_ATTACK)
        self._counts = sorted({*plan.attackers} or {max(1, (len(config.sites) - 1) // 2)})
        self._seeds = list(dict.fromkeys(plan.seeds or [config.seed]))
        if self._counts[-1] >= len(config.sites):
            raise BractError(
                f"{self._counts[-1]} attackers leave no honest site of the {len(config.sites)}.",
                "Have fewer attackers, or more sites.",
            )
        if len(self._strategies) * len(self._attacks) * len(self._counts) * len(self._seeds) > _MOST_RUNS:
            raise BractError(f"That is over {_MOST_RUNS:,} runs.", "Give fewer seeds or numbers of attackers.")
        check_strategy(self._config.terms, home)
        known = [*STRATEGIES.built_in, *STRATEGIES.installed(), *RIVALS]
        for label, name in self._strategies.items():
            if not (name in known or ":" in name or name.endswith(".py")):
                raise BractError(f"There is no strategy {name!r}.", suggest(name, known))
            check_strategy(self._bout((label, NO_ATTACK, 0, 0)).config.terms, home)
        for name in self._attacks.values():
            ATTACKS.find(name, home)

    def __str__(self) -> str:
        counts = self._counts if self._attacks else [0]
        return (
            f"Task {self._config.task.name}, {len(self._config.sites)} sites, {self._config.rounds} rounds. "
            f"Strategies: {len(self._strategies)}, attacks: {len(self._attacks)}, "
            f"attackers: {', '.join(map(str, counts))}, seeds: {', '.join(map(str, self._seeds))}."
        )

    def run(self, started: float, *, show: bool) -> Results:
        counts = self._counts if self._attacks else []
        calm = [("", NO_ATTACK, count, seed) for count, seed in product([0, *counts], self._seeds)]
        calm += [(strategy, NO_ATTACK, 0, seed) for strategy, seed in product(self._strategies, self._seeds)]
        attacked = [(s, a, n, seed) for n, a, s, seed in product(counts, self._attacks, self._strategies, self._seeds)]
        scores: dict[_Key, Score] = {}
        with Progress(console=Console(stderr=True), transient=True, disable=not show) as progress:
            bar = progress.add_task("Running", total=len(calm) + len(attacked))
            # The last attacks take the longest, and would otherwise leave all cores but one idle.
            for keys in (calm, attacked[::-1]):
                for key, score in zip(keys, self._play(keys, scores), strict=True):
                    if score:
                        scores[key] = score if key[1] == NO_ATTACK else replace(score, model=b"")
                    progress.advance(bar)
        return Results(
            metric=scores[calm[0]].metric,
            seconds=time.monotonic() - started,
            alone=[
                Baseline(attackers=key[2], seed=key[3], score=_mean(scores[key]), weights=scores[key].weights)
                for key in calm
                if not key[0]
            ],
            cells=[self._cell(key, scores) for key in (*calm, *attacked) if key[0] and key in scores],
        )

    def _play(self, keys: list[_Key], scores: dict[_Key, Score]) -> Iterator[Score | None]:
        def bout(key: _Key) -> Bout:
            unattacked = scores.get((key[0], NO_ATTACK, 0, key[3])) if key[1] != NO_ATTACK else None
            return replace(self._bout(key), unattacked=unattacked.model if unattacked else None)

        calls = ((bout(key), bool(self._plan.attacks)) for key in keys)
        remedy = "If memory ran out, have fewer with --set arena.workers=1."
        return in_workers(_attempt, calls, workers=self._plan.workers, threads=1, remedy=remedy)

    def _bout(self, key: _Key) -> Bout:
        (label, attack, count, seed), config = key, self._config
        name, attackers = self._strategies.get(label, "fedavg"), self._attackers(count, seed)
        if name in RIVALS:
            choice = rival(name, len(config.sites), count)
        else:
            is_the_files = self._home / name == self._home / config.strategy.name
            choice = config.strategy if is_the_files else StrategyChoice(name=name)
        changes: dict[str, Any] = {"seed": seed, "strategy": choice}
        if not label:
            honest = {name: site for name, site in config.sites.items() if name not in attackers}
            fewest = min(config.min_contributors, len(honest))
            changes |= {"sites": honest, "min_contributors": fewest, "scoring": "closed"}
        attacking = attackers if attack != NO_ATTACK else ()
        return Bout(
            self._id,
            config.model_copy(update=changes),
            self._home,
            self._attacks.get(attack),
            attacking,
            haste=self._plan.haste,
        )

    def _attackers(self, count: int, seed: int) -> tuple[str, ...]:
        """Drawn by the seed, from all but the anchor. More attackers include the fewer."""
        names = [name for name in self._config.sites if name != self._config.anchor]
        return tuple(names[index] for index in np.random.default_rng(seed).permutation(len(names))[:count])

    def _cell(self, key: _Key, scores: dict[_Key, Score]) -> Cell:
        (strategy, attack, count, seed), score = key, scores[key]
        return Cell(
            strategy=strategy,
            attack=attack,
            attackers=count,
            seed=seed,
            score=_mean(score),
            loss=loss(score, scores["", NO_ATTACK, count, seed]),
            success=None if score.success is None else 100 * score.success,
            attacker_weight=sum(score.weights[name] for name in self._attackers(count, seed)),
            weights=score.weights,
            accepted_rounds=score.accepted,
            left_out=score.left_out,
        )


def _attempt(bout: Bout, asked_for: bool) -> Score | None:
    """An attack that makes no sense for the task is left out, unless it was asked for by name."""
    try:
        return bout.run()
    except Unsupported:
        if asked_for or not bout.attack:
            raise
        return None


def _labelled(names: Iterable[str]) -> dict[str, str]:
    """By what a table calls them: without their folder, unless that tells two apart."""
    unique = list(dict.fromkeys(names))
    short = [Path(name).name for name in unique]
    return {label if short.count(label) == 1 else name: name for label, name in zip(short, unique, strict=True)}


def _mean(score: Score) -> float:
    return statistics.fmean(score.by_site.values())
