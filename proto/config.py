"""The schema of `federation.toml`."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from .schema import Options, Tally

SERVER, LEDGER = "server", "ledger"
MAX_SITES = 500
LONGEST_DEADLINE = 7 * 86_400.0


def site_name(name: str) -> str:
    """A name also names a folder and a checkpoint's key, which rules out separators and spaces."""
    if not re.fullmatch(r"[^\W_][\w.-]{0,62}", name) or name.lower() in (SERVER, LEDGER):
        raise ValueError(
            f"{name!r:.70} cannot name a site. Use up to 63 letters, digits, '.', '_' and '-', "
            f"starting with a letter or digit, other than {SERVER!r} and {LEDGER!r}."
        )
    return name


SiteName = Annotated[str, AfterValidator(site_name)]
Count = Annotated[int, Field(strict=True, ge=1)]


class OpenTable(Options):
    """A table whose other keys are options for a task or a strategy, which checks them."""

    model_config = ConfigDict(extra="allow")

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Choice(OpenTable):
    """A task or a strategy by name."""

    name: str

    @property
    def is_file(self) -> bool:
        """Whether it names `file.py:Class`."""
        return ".py:" in self.name


class TaskChoice(Choice):
    name: str = Field("forecast", description="A task, or `file.py:Class`. The table's other keys are its options.")


class StrategyChoice(Choice):
    name: str = Field("poq", description="A strategy, or `file.py:Class`. The table's other keys are its options.")

    @property
    def is_flowers(self) -> bool:
        """Whether it names one of Flower's strategies, as `module:Class`."""
        return ":" in self.name and not self.is_file


class Gate(Options):
    """Paper 5's quality gate: the run ends with the first model whose `metric` passes on the validation data."""

    metric: str = Field(pattern=r"^\w{1,32}$", description="Any that the task reports, such as accuracy, mae or r2.")
    at_least: float | None = Field(None, description="The limit, for a metric that is better the higher it is.")
    at_most: float | None = Field(None, description="The limit, for an error.")

    @model_validator(mode="after")
    def _have_one_limit(self) -> Self:
        if (self.at_least is None) == (self.at_most is None):
            raise ValueError("it needs one limit. Give either at_least or at_most.")
        if self.metric in ("accuracy", "acc", "macro_f1", "r2") and (self.at_least is None or self.at_least > 1):
            raise ValueError(f"{self.metric} is better the nearer it is to 1. Give at_least a share, such as 0.9.")
        if self.metric in ("mae", "rmse", "ade", "fde") and self.at_most is None:
            raise ValueError(f"{self.metric} is an error, and better the lower it is. Give at_most.")
        return self

    def __str__(self) -> str:
        limit = f"at most {self.at_most:g}" if self.at_least is None else f"at least {self.at_least:g}"
        return f"{self.metric} of {limit}"

    def passes(self, figure: float | None) -> bool:
        if figure is None:
            return False
        return figure <= (self.at_most or 0) if self.at_least is None else figure >= self.at_least


class Market(Options):
    """Paper 4's contract. With it, a hub keeps a data market in place of training one model."""

    credits: Tally = Field(100_000, le=10**15, description="What each member starts with.")
    bonus: Tally = Field(100, le=10**12, description="For each point of accuracy that a purchase gains.")
    threshold: float = Field(0.5, ge=0, le=100, description="In points. A smaller gain earns no bonus.")


class Terms(Options):
    """The part of the configuration that every member accepts, in the charter."""

    rounds: Count = Field(20, le=100_000, description="How many rounds the run has.")
    seed: int = Field(0, strict=True, ge=0, lt=2**63, description="Sets the first model and the batches, never a key.")
    encryption: Literal["ckks", "none"] = Field(
        "ckks", description="Without it the model is the same, and the server can read every update."
    )
    task: TaskChoice = TaskChoice()
    strategy: StrategyChoice = StrategyChoice()
    scoring: Literal["closed", "open"] = Field("closed", description="If it is open, every site sees every update.")
    anchor: str | None = Field(
        None,
        description="A site that all trust. It alone decides the inner products and the veto, and `poq` measures the "
        "others against it.",
    )
    deadline: float = Field(
        600,
        ge=1,
        le=LONGEST_DEADLINE,
        description="Seconds that a step waits for the last sites once enough others have answered. A site that "
        "misses it is not waited for again until it calls back.",
    )
    min_contributors: Count = Field(
        3,
        description="The fewest sites in a sum that may be opened. It does not apply to one or two members, or under "
        "open scoring.",
    )
    blend: float = Field(
        0.0,
        ge=0,
        lt=1,
        description="A site starts each round this share of the way from the shared model to the one that its own last "
        "training gave. The run's result is the shared model either way.",
    )
    veto_tolerance: float = Field(
        0.3,
        ge=0,
        description="A site votes against a round that raises its validation error by more than this share of it, or "
        "of 0.1 if the error is smaller.",
    )
    patience: Count = Field(5, description="The run stops after this many vetoed or unopened rounds in a row.")
    gate: Gate | None = Field(None, description="Ends the run once the model is good enough.")
    market: Market | None = Field(None, description="Makes a hub keep a data market in place of training.")

    def check_members(self, names: Collection[str]) -> None:
        """Raise `ValueError` unless these sites could run under these terms."""
        if not 1 <= len(names) <= MAX_SITES:
            raise ValueError(f"a federation has 1 to {MAX_SITES} sites, not {len(names)}.")
        if len({name.casefold() for name in names}) < len(names):
            raise ValueError("two sites' names differ only in letter case. Rename one.")
        if self.min_contributors > max(3, len(names)):
            raise ValueError(f"min_contributors is more than the {len(names)} sites. Lower it, or add sites.")
        if self.anchor is not None and self.anchor not in names:
            raise ValueError(f"the anchor {self.anchor!r} is not a site. Choose from: {', '.join(names)}.")


class Split(Options):
    """One data set, dealt out to simulated sites."""

    data: Path = Field(description="The data set.")
    sites: Count = Field(10, le=MAX_SITES, description="Or as many as `sizes`. They are named `site-1` and so on.")
    dirichlet: float | None = Field(
        None,
        ge=0.01,
        le=1e6,
        description="Each site draws its mix of classes from a Dirichlet distribution with this alpha; the lower, the "
        "less alike. The mixes are then scaled to use every example. Without it, all have the data set's mix.",
    )
    sizes: list[Annotated[float, Field(ge=0, le=1e12)]] | None = Field(
        None, description="Each site's share, on any scale. Without it, all are equal."
    )
    trim: bool = Field(False, description="Keep the drawn mixes exactly, and leave out the examples that do not fit.")

    @model_validator(mode="before")
    @classmethod
    def _count_the_sizes(cls, table: Any) -> Any:
        sizes = table.get("sizes") if isinstance(table, dict) else None
        return {"sites": len(sizes)} | table if isinstance(sizes, list) else table

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.sizes is not None and (len(self.sizes) != self.sites or not any(self.sizes)):
            raise ValueError(f"sizes needs a number for each of the {self.sites} sites, and not all can be 0.")
        return self

    @property
    def names(self) -> list[str]:
        return [f"site-{number}" for number in range(1, self.sites + 1)]


class SiteConfig(OpenTable):
    """What a simulation must know of a site. A real site keeps these to itself."""

    data: Path = Field(description="The site's file or folder.")
    attack: str | None = Field(None, description="A simulated attack.")
    device: str = Field("auto", description="A GPU if there is one; or `cpu`, `cuda` or `cuda:1`.")
    slowdown: float = Field(
        1, ge=1, le=1000, description="It sleeps, so as to train and validate so many times slower."
    )
    reference: Path | None = Field(None, description="The site's own copy of `reference`.")


class Config(Terms):
    split: Split | None = Field(None, description="One data set for all simulated sites, in place of their own.")
    reference: Path | None = Field(
        None, description="Public data in the task's format, on which sites compare models for their reputation."
    )
    sites: dict[SiteName, SiteConfig] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_sites(self) -> Self:
        if not self.sites:
            raise ValueError('it names no site. Give each a table such as [sites.north] with data = "north.csv".')
        self.check_members(self.sites)
        if self.split and (strays := [name for name in self.sites if name not in self.split.names]):
            raise ValueError(f"the split has the sites site-1 to site-{self.split.sites}, and no {strays[0]!r}.")
        return self

    @property
    def terms(self) -> Terms:
        return Terms(**{name: getattr(self, name) for name in Terms.model_fields})
